package storage

import "syscall"

// releaseMapping advises the system to unmap pages, which stay in its cache.
func releaseMapping(start uintptr, size int64) {
	_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, start, uintptr(size), syscall.MADV_DONTNEED)
}

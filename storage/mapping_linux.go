package storage

import "syscall"

// releaseMapping leaves the pages in the system's cache. It is only advice.
func releaseMapping(start uintptr, size int64) {
	_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, start, uintptr(size), syscall.MADV_DONTNEED)
}

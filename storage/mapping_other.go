//go:build !linux

package storage

func releaseMapping(uintptr, int64) {}

package main

import (
	"math"
	"os"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// defaultMemory returns the limits.memory for a config that sets none.
func defaultMemory() int64 { return memoryWithin(memlimit.FromCgroup) }

// memoryWithin returns three quarters of a cgroup's limit, since the process may go past
// limits.memory by a quarter. It is zero if there is no limit, or if GOMEMLIMIT says what to do.
func memoryWithin(cgroup memlimit.Provider) int64 {
	limit, err := cgroup()
	if err != nil || limit > math.MaxInt64 || os.Getenv("GOMEMLIMIT") != "" {
		return 0
	}
	return int64(limit) / 4 * 3
}

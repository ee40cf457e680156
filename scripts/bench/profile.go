package main

import (
	"os"
	"path/filepath"
)

// isProfiled reports whether the server is the gateway of a run with -profile.
func (s *server) isProfiled() bool { return s.bench.profile != "" && s.command[0] == s.bench.binary }

// newProfile returns the file for one start of the gateway.
func (b *bench) newProfile() *os.File { return must(os.CreateTemp(b.dir, "*.pprof")) }

// mergeProfiles writes the profiles of all starts as one.
func (b *bench) mergeProfiles() {
	starts := must(filepath.Glob(filepath.Join(b.dir, "*.pprof")))
	goTool(append([]string{"tool", "pprof", "-proto", "-output", b.profile}, starts...)...)
}

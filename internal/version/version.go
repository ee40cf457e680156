// Package version names this build.
package version

import "runtime/debug"

// packaged is set by the linker, in scripts/package.
var packaged string

// String returns the package's version, or else the tag or commit that the go
// command stamped into the binary.
func String() string {
	if packaged != "" {
		return packaged
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

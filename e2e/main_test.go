package e2e

import (
	"flag"
	"fmt"
	"os"
	"testing"
)

// buildDir holds the binary for as long as the tests run.
var buildDir string

func TestMain(m *testing.M) {
	if err := setUp(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer func() { _ = os.RemoveAll(buildDir) }()
	m.Run()
}

func setUp() (err error) {
	// The parallel tests mostly wait for leases and keepalives to run out, so one
	// per core is too few. A -parallel on the command line is parsed later, and wins.
	if err := flag.Set("test.parallel", "32"); err != nil {
		return err
	}
	buildDir, err = os.MkdirTemp("", "rollcall-e2e-")
	return err
}

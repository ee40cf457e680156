//go:build !unix

package accounts

import (
	"io/fs"
	"os"
)

func lockUntilClosed(*os.File) {}

func copyOwner(*os.File, fs.FileInfo) error { return nil }

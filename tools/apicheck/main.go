// Apicheck compares the exported API of packages with an export from the last release,
// and fails on an incompatible change. With -renew it writes the exports instead.
//
//	apicheck [-renew] MODULE_DIR EXPORT_DIR PACKAGE...
//
// The comparison is that of golang.org/x/exp/apidiff. Its own command cannot be used,
// because it does not follow an alias into an internal package: see [adoptInternalTypes].
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"
)

func main() {
	renewing := flag.Bool("renew", false, "write the exports")
	flag.Parse()
	if flag.NArg() < 3 {
		fmt.Fprintln(os.Stderr, "usage: apicheck [-renew] MODULE_DIR EXPORT_DIR PACKAGE...")
		os.Exit(2)
	}
	action := check
	if *renewing {
		action = renew
	}
	var errs []error
	for _, name := range flag.Args()[2:] {
		if err := action(filepath.Join(flag.Arg(0), name), filepath.Join(flag.Arg(1), name+".export")); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
	}
	if len(errs) > 0 {
		fmt.Fprintln(os.Stderr, errors.Join(errs...))
		os.Exit(1)
	}
}

// renew writes the export of the package in dir. It leaves out source positions, so the
// file holds no path of the machine that wrote it.
func renew(dir, export string) error {
	pkg, err := load(dir)
	if err != nil {
		return err
	}
	var b bytes.Buffer
	if err := gcexportdata.Write(&b, nil, pkg); err != nil {
		return err
	}
	return os.WriteFile(export, b.Bytes(), 0o644)
}

// check returns an error that lists the incompatible changes to the package in dir.
func check(dir, export string) error {
	current, err := load(dir)
	if err != nil {
		return err
	}
	b, err := os.ReadFile(export)
	if err != nil {
		return err
	}
	released, err := gcexportdata.Read(bytes.NewReader(b), token.NewFileSet(), map[string]*types.Package{}, current.Path())
	if err != nil {
		return err
	}
	adoptInternalTypes(released)
	adoptInternalTypes(current)

	var changes strings.Builder
	if err := apidiff.Changes(released, current).TextIncompatible(&changes, false); err != nil {
		return err
	}
	if changes.Len() > 0 {
		return fmt.Errorf("incompatible with the last release:\n%s", changes.String())
	}
	return nil
}

func load(dir string) (*types.Package, error) {
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes, Dir: dir}, ".")
	if err != nil {
		return nil, err
	}
	if packages.PrintErrors(loaded) > 0 {
		return nil, errors.New("the package does not compile")
	}
	return loaded[0].Types, nil
}

// adoptInternalTypes makes the types of the module's internal packages count as pkg's own.
//
// Apidiff compares a type from another package by its name alone. It would report a type
// that became an alias of an internal one as changed, and from the next release on would
// miss every change inside it. Users can reach such a type only through pkg, so its
// fields and methods are part of pkg's API, and its own name and place are not.
func adoptInternalTypes(pkg *types.Package) {
	seen := map[*types.Package]bool{}
	var visit func(*types.Package)
	visit = func(from *types.Package) {
		for _, imported := range from.Imports() {
			if seen[imported] {
				continue
			}
			seen[imported] = true
			visit(imported)
			parent, _, internal := strings.Cut(imported.Path()+"/", "/internal/")
			if !internal || !strings.HasPrefix(pkg.Path()+"/", parent+"/") {
				continue
			}
			for _, name := range imported.Scope().Names() {
				if t, ok := imported.Scope().Lookup(name).(*types.TypeName); ok {
					*t = *types.NewTypeName(t.Pos(), pkg, name, t.Type())
				}
			}
		}
	}
	visit(pkg)
}

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

const declarations = `
type Config struct{ Pool PoolConfig }
func (Config) Validate() error { return nil }
type PoolConfig struct{ MaxWorkers int; Limits []Limit }
type Limit struct{ Bytes int }
`

// module writes a module and returns the directory of its package gateway. If moved is
// set, that package has only aliases of the declared types.
func module(t *testing.T, declarations string, moved bool) string {
	files := fstest.MapFS{
		"go.mod":             {Data: []byte("module example.com/m\ngo 1.26\n")},
		"gateway/gateway.go": {Data: []byte("package gateway" + declarations)},
	}
	if moved {
		files["gateway/internal/config/config.go"] = &fstest.MapFile{Data: []byte("package config" + strings.ReplaceAll(declarations, "PoolConfig", "Pool"))}
		files["gateway/gateway.go"].Data = []byte(`package gateway
			import "example.com/m/gateway/internal/config"
			type (Config = config.Config; PoolConfig = config.Pool; Limit = config.Limit)`)
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(dir, "gateway")
}

func TestChangesInsideMovedTypesAreFound(t *testing.T) {
	for _, movedAtRelease := range []bool{false, true} {
		export := filepath.Join(t.TempDir(), "gateway.export")
		if err := renew(module(t, declarations, movedAtRelease), export); err != nil {
			t.Fatal(err)
		}
		for _, tt := range []struct{ old, new, want string }{
			{"", "", ""},
			{"MaxWorkers int", "MaxWorkers, MinWorkers int", ""},
			{"MaxWorkers int;", "", "MaxWorkers: removed"},
			{"MaxWorkers int", "MaxWorkers int64", "MaxWorkers: changed from int to int64"},
			{"Validate", "Check", "Validate: removed"},
			{"Validate()", "Validate(strict bool)", "Validate: changed"},
			{"Bytes int", "Bytes int; hidden []int", "comparable"},
		} {
			err := check(module(t, strings.Replace(declarations, tt.old, tt.new, 1), true), export)
			if (err == nil) != (tt.want == "") || err != nil && !strings.Contains(err.Error(), tt.want) {
				t.Errorf("moved at the release: %v; with %q for %q: got %v, want %q", movedAtRelease, tt.new, tt.old, err, tt.want)
			}
		}
	}
}

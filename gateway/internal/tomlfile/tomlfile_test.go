package tomlfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

type sample struct {
	Name  string   `toml:"name"`
	Tags  []string `toml:"tags"`
	Pool  pool     `toml:"pool"`
	Rules []rule   `toml:"rules"`
}

type pool struct {
	MaxWorkers int           `toml:"max_workers"`
	MinWorkers int           `toml:"min_workers"`
	Idle       time.Duration `toml:"idle"`
	Share      float64       `toml:"share"`
}

type rule struct {
	Match  string `toml:"match"`
	Port   uint16 `toml:"port"`
	Strict *bool  `toml:"strict"`
}

func defaults() sample {
	return sample{
		Name:  "default",
		Tags:  []string{"a", "b"},
		Pool:  pool{MaxWorkers: 8, MinWorkers: 2},
		Rules: []rule{{Match: "*", Port: 1}, {Match: "?", Port: 2}},
	}
}

// load reads content over the defaults, from a file that errors call f.toml.
func load(t *testing.T, content string) (got sample, message string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "f.toml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	got = defaults()
	if err := Load(path, &got); err != nil {
		message = strings.ReplaceAll(err.Error(), path, "f.toml")
	}
	return got, message
}

func wantErrors(t *testing.T, byContent map[string]string) {
	t.Helper()
	for content, want := range byContent {
		if _, got := load(t, content); got != "f.toml: "+want {
			t.Errorf("%q:\n got %s\nwant f.toml: %s", content, got, want)
		}
	}
}

func TestUnknownKeyNamesTheLikelyOne(t *testing.T) {
	wantErrors(t, map[string]string{
		"pool.max_worker = 1":    `unknown key "pool.max_worker"; did you mean "max_workers"?`,
		"pool.MAX_WORKERS = 1":   `unknown key "pool.MAX_WORKERS"; did you mean "max_workers"?`,
		"pool.minWorkers = 1":    `unknown key "pool.minWorkers"; did you mean "min_workers"?`,
		"[Pool]\nidle = '1s'":    `unknown key "Pool"; did you mean "pool"?`,
		"[[rule]]\nmatch = 'x'":  `unknown key "rule"; did you mean "rules"?`,
		"max_workers = 1":        `unknown key "max_workers"; did you mean "max_workers" under [pool]?`,
		"pool.match = 'x'":       `unknown key "pool.match"; did you mean "match" under [[rules]]?`,
		"pool.name = 'x'":        `unknown key "pool.name"; did you mean "name" at the top level?`,
		"rules = [{}, {mtch=1}]": `unknown key "rules.mtch" (entry 2); did you mean "match"?`,
		"colour = 1":             `unknown key "colour"; the keys here are name, pool, rules, tags`,
	})
}

func TestWrongTypeIsAnError(t *testing.T) {
	wantErrors(t, map[string]string{
		"pool.max_workers = '8'":   `"pool.max_workers" must be a whole number, not the text "8"`,
		"pool.max_workers = 1.5":   `"pool.max_workers" must be a whole number, not the decimal number 1.5`,
		"pool.share = true":        `"pool.share" must be a number, not true`,
		"name = 2026-01-01":        `"name" must be text in quotes, not a date or time`,
		"name = ['x']":             `"name" must be text in quotes, not a list`,
		"tags = 'a'":               `"tags" must be a list in square brackets, not the text "a"`,
		"tags = ['a', 2]":          `"tags" (entry 2) must be text in quotes, not the number 2`,
		"[rules]":                  `"rules" must be a list of tables, each written [[rules]], not a table`,
		"rules = ['x']":            `"rules" (entry 1) must be a table, not the text "x"`,
		"[[pool]]":                 `"pool" must be a table, written [pool], not a list of tables`,
		"[[rules]]\nstrict = 'no'": `"rules.strict" (entry 1) must be true or false, not the text "no"`,
	})
}

func TestDurationNeedsAUnit(t *testing.T) {
	const want = `"pool.idle" must be a duration in quotes with a unit (ms, s, m or h), such as "30s", not `
	wantErrors(t, map[string]string{
		"pool.idle = 30":   want + "the number 30",
		"pool.idle = '30'": want + `the text "30"`,
		"pool.idle = '1d'": want + `the text "1d"`,
	})
}

func TestEveryMistakeIsListed(t *testing.T) {
	wantErrors(t, map[string]string{
		"name = 1\ntag = []": `"name" must be text in quotes, not the number 1` + "\n" +
			`f.toml: unknown key "tag"; did you mean "tags"?`,
	})
}

func TestLibraryErrorsNameFileAndLine(t *testing.T) {
	for content, want := range map[string]string{
		"\n= 1":                   `f.toml: line 2: `,
		"[pool]\n\nidle = 30s":    `f.toml: line 3: a duration goes in quotes: idle = "30s"`,
		"name = 'a'\nname = 'b'":  `f.toml: line 2, at "name": `,
		"[[rules]]\nport = 70000": `f.toml: line 2, at "rules.port": `,
		"\nname = 'caf\xe9'":      `f.toml: line 2`,
	} {
		if _, got := load(t, content); !strings.HasPrefix(got, want) {
			t.Errorf("%q: got %q, want it to begin %q", content, got, want)
		}
	}
}

func TestMissingFile(t *testing.T) {
	if err := Load(filepath.Join(t.TempDir(), "none"), new(sample)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want fs.ErrNotExist", err)
	}
}

func TestTablesMergeAndArraysReplace(t *testing.T) {
	got, message := load(t, "tags = []\n[pool]\nidle = '90s'\nshare = 1\n[[rules]]\nstrict = false")
	want := sample{
		Name:  "default",
		Tags:  []string{},
		Pool:  pool{MaxWorkers: 8, MinWorkers: 2, Idle: 90 * time.Second, Share: 1},
		Rules: []rule{{Strict: new(false)}},
	}
	if message != "" || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v %s\nwant %+v", got, message, want)
	}
}

func TestFilesAsNotepadSavesThem(t *testing.T) {
	for name, enc := range map[string]encoding.Encoding{
		"UTF-8":          unicode.UTF8,
		"UTF-8 with BOM": unicode.UTF8BOM,
		"UTF-16 LE":      unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16 BE":      unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		content, err := enc.NewEncoder().String("name = 'Kühlhaus'\r\n[pool]\r\nmax_workers = 3")
		if err != nil {
			t.Fatal(err)
		}
		if got, message := load(t, content); message != "" || got.Name != "Kühlhaus" || got.Pool.MaxWorkers != 3 {
			t.Errorf("%s: got %+v %s", name, got, message)
		}
	}
}

func FuzzErrorsNameTheFile(f *testing.F) {
	f.Add("name = 'x'\ntags = ['a']\n[pool]\nidle = '1s'\n[[rules]]\nstrict = true")
	f.Add("rules = [[{port = -1}], 2026-01-01]\n\xff\xfe")
	f.Fuzz(func(t *testing.T, content string) {
		if _, message := load(t, content); message != "" && !strings.HasPrefix(message, "f.toml: ") {
			t.Errorf("error does not name the file: %s", message)
		}
	})
}

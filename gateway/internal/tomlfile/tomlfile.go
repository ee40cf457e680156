// Package tomlfile reads a TOML file into a struct, strictly.
//
// # Guarantees
//
//   - A key that the struct lacks is an error, which names the likely one.
//   - A value of the wrong type, or a duration without a unit, is an error.
//   - Every error names the file, and the key or the line.
//   - What the file leaves out keeps its value. An array in the file replaces
//     the old one whole.
//   - A file may be UTF-8, or UTF-16 with a byte order mark.
package tomlfile

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/BurntSushi/toml"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Load reads the file at path over the struct that into points to. The keys
// are the fields' toml tags. The error has a line for each mistake.
func Load(path string, into any) error {
	raw, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}

	// The library alone would match keys in any case, read 30 as nanoseconds
	// and speak of Go types, so the plain tree is checked first.
	var tree map[string]any
	if err := toml.Unmarshal(text, &tree); err != nil {
		return syntaxError(path, text, err)
	}
	root := reflect.ValueOf(into).Elem()
	c := checker{path: path, root: root.Type()}
	c.table(Key{}, tree, root)
	if len(c.errs) > 0 {
		return errors.Join(c.errs...)
	}
	if err := toml.Unmarshal(text, into); err != nil {
		return syntaxError(path, text, err)
	}
	return nil
}

// bareDuration matches a line such as `timeout = 90s`, on which the parser
// names neither the key nor the cure.
var bareDuration = regexp.MustCompile(`^\s*([\w.]+)\s*=\s*((?:[\d.]+(?:ms|s|m|h))+)\s*(?:#|$)`)

func syntaxError(path string, text []byte, err error) error {
	pe, ok := errors.AsType[toml.ParseError](err)
	if !ok {
		return fmt.Errorf("%s: %w", path, err)
	}
	n := pe.Position.Line
	if lines := strings.Split(string(text), "\n"); 1 <= n && n <= len(lines) {
		if m := bareDuration.FindStringSubmatch(lines[n-1]); m != nil {
			return fmt.Errorf("%s: line %d: a duration goes in quotes: %s = %q", path, n, m[1], m[2])
		}
	}
	if pe.LastKey == "" {
		return fmt.Errorf("%s: line %d: %s", path, n, pe.Message)
	}
	return fmt.Errorf("%s: line %d, at %q: %s", path, n, pe.LastKey, pe.Message)
}

// A checker compares a parsed file with the struct that is to hold it.
type checker struct {
	path string
	root reflect.Type
	errs []error
}

func (c *checker) failf(format string, args ...any) {
	c.errs = append(c.errs, fmt.Errorf("%s: %s", c.path, fmt.Sprintf(format, args...)))
}

func (c *checker) table(at Key, table map[string]any, dst reflect.Value) {
	known := fields(dst.Type())
	for _, name := range slices.Sorted(maps.Keys(table)) {
		if field, ok := known[name]; ok {
			c.value(at.Child(name), table[name], dst.FieldByIndex(field.Index))
		} else {
			c.failf("unknown key %s; %s", at.Child(name), suggest(name, dst.Type(), c.root))
		}
	}
}

func (c *checker) value(key Key, value any, dst reflect.Value) {
	if dst.Kind() == reflect.Pointer {
		dst = reflect.New(dst.Type().Elem()).Elem()
	}
	custom, decodesItself := reflect.New(dst.Type()).Interface().(toml.Unmarshaler)
	if decodesItself && dst.Kind() != reflect.Slice {
		if err := custom.UnmarshalTOML(value); err != nil {
			c.failf("%s is not valid: %v", key, err)
		}
		return
	}
	// A list that decodes itself also takes a lone entry, without the brackets.
	if text, lone := value.(string); lone && decodesItself {
		value = []any{text}
	}
	if want, ok := fits(key, value, dst.Type()); !ok {
		if strings.HasSuffix(key.path, ".password") { // it is a secret, even without its quotes
			c.failf("%s must be %s", key, want)
		} else {
			c.failf("%s must be %s, not %s", key, want, describe(value))
		}
		return
	}
	switch dst.Kind() {
	case reflect.Struct:
		c.table(key, value.(map[string]any), dst)
	case reflect.Slice:
		dst.SetZero() // otherwise the library would decode over the old entries
		entries := reflect.ValueOf(value)
		for i := range entries.Len() {
			c.value(key.Entry(i), entries.Index(i).Interface(), reflect.New(dst.Type().Elem()).Elem())
		}
	}
}

// fits reports whether a field of type t can hold value, and says what it can hold.
func fits(key Key, value any, t reflect.Type) (want string, ok bool) {
	got := reflect.TypeOf(value).Kind()
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Duration]():
		text, _ := value.(string)
		_, err := time.ParseDuration(text)
		return `a duration in quotes with a unit (ms, s, m or h), such as "30s"`, err == nil
	case kind == reflect.Struct && key.entry > 0:
		return "a table", got == reflect.Map
	case kind == reflect.Struct:
		return fmt.Sprintf("a table, written [%s]", key.path), got == reflect.Map
	case isTables(t):
		return fmt.Sprintf("a list of tables, each written [[%s]]", key.path), got == reflect.Slice
	case kind == reflect.Slice:
		return "a list in square brackets", got == reflect.Slice
	case kind == reflect.String:
		return "text in quotes", got == reflect.String
	case kind == reflect.Bool:
		return "true or false", got == reflect.Bool
	case kind == reflect.Float64:
		return "a number", got == reflect.Float64 || got == reflect.Int64
	case reflect.Int <= kind && kind <= reflect.Uint64:
		return "a whole number", got == reflect.Int64
	}
	panic("tomlfile: no check for a field of type " + t.String())
}

func describe(value any) string {
	switch v := value.(type) {
	case string:
		return "the text " + strconv.Quote(v)
	case int64:
		return fmt.Sprint("the number ", v)
	case float64:
		return fmt.Sprint("the decimal number ", v)
	case bool:
		return strconv.FormatBool(v)
	case time.Time:
		return "a date or time"
	case map[string]any:
		return "a table"
	case []map[string]any:
		return "a list of tables"
	}
	return "a list"
}

// fields returns the tagged fields of a struct by key.
func fields(t reflect.Type) map[string]reflect.StructField {
	byKey := make(map[string]reflect.StructField)
	for _, field := range reflect.VisibleFields(t) {
		if name := field.Tag.Get("toml"); name != "" && name != "-" {
			byKey[name] = field
		}
	}
	return byKey
}

func isTables(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Struct
}

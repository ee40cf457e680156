package tomlfile

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// suggest says what may have been meant by name, which the table here lacks.
// A key of another table is offered only if it is closer than any of this one.
func suggest(name string, here, root reflect.Type) string {
	best, hint := math.MaxInt, ""
	consider := func(key, where string) {
		if d, near := distance(name, key); near && d < best {
			best, hint = d, fmt.Sprintf("did you mean %q%s?", key, where)
		}
	}
	local := slices.Sorted(maps.Keys(fields(here)))
	for _, key := range local {
		consider(key, "")
	}
	eachKey(root, Key{}, " at the top level", consider)
	if hint == "" {
		return "the keys here are " + strings.Join(local, ", ")
	}
	return hint
}

// eachKey visits every key in and below the table t, with where it belongs.
func eachKey(t reflect.Type, at Key, where string, visit func(key, where string)) {
	known := fields(t)
	for _, name := range slices.Sorted(maps.Keys(known)) {
		visit(name, where)
		child, inner := at.Child(name), known[name].Type
		if isTables(inner) {
			eachKey(inner.Elem(), child, " under [["+child.path+"]]", visit)
		} else if inner.Kind() == reflect.Struct {
			eachKey(inner, child, " under ["+child.path+"]", visit)
		}
	}
}

// distance counts the edits from typed to key, apart from case and word
// separators, and reports whether they are few enough for a slip.
func distance(typed, key string) (edits int, near bool) {
	fold := strings.NewReplacer("_", "", "-", "", " ", "")
	typed, key = fold.Replace(strings.ToLower(typed)), fold.Replace(key)
	edits = levenshtein.ComputeDistance(typed, key)
	return edits, edits <= (len(key)+2)/3
}

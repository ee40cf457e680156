package topic

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// joined draws a few levels. Some sort just below the slash, and some just above it.
func joined(t *rapid.T, extra ...string) string {
	level := rapid.SampledFrom(append([]string{"", "a", "a-", "a0", "ab", "b"}, extra...))
	return strings.Join(rapid.SliceOfN(level, 1, 3).Draw(t, "levels"), "/")
}

func drawTopics(t *rapid.T) []string {
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) string { return joined(t) }), 0, 40).Draw(t, "topics")
}

// checkSeek holds seek to a plain predicate, from each topic to each other one.
func checkSeek(t *rapid.T, seek func(string) (string, bool), wanted func(string) bool) {
	topics := drawTopics(t)
	for _, from := range topics {
		next, ok := seek(from)
		if found := ok && next == from; found != wanted(from) || ok && next < from {
			t.Fatalf("from %q it seeks to %q, %v", from, next, ok)
		}
		for _, other := range topics {
			if other >= from && (!ok || other < next) && wanted(other) {
				t.Fatalf("from %q it seeks to %q, %v, which passes over %q", from, next, ok, other)
			}
		}
	}
}

func TestSeekPassesOverNoMatch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		filter := joined(t, "+", "+") + rapid.SampledFrom([]string{"", "/#"}).Draw(t, "end")
		checkSeek(t, func(name string) (string, bool) { return Seek(filter, name) }, func(name string) bool { return Match(filter, name) })
	})
}

func TestSeekPassesOverWholeBranches(t *testing.T) {
	for name, want := range map[string]string{"stat/a/POWER": "stat/m", "stat/z/POWER": "stat0", "stat/m-2/x": "stat/m/"} {
		if got, _ := Seek("+/m/#", name); got != want {
			t.Errorf("from %q it seeks to %q, want %q", name, got, want)
		}
	}
}

func TestSetAgreesWithItsLists(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topics, prefixes := drawTopics(t), drawTopics(t)
		prefixes = prefixes[:len(prefixes)%3]
		set := NewSet(topics, prefixes)
		checkSeek(t, set.Seek, func(name string) bool {
			return slices.Contains(topics, name) || slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(name, p) })
		})

		endless := slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(p, "a/") || strings.HasPrefix("a/", p) })
		want := slices.DeleteFunc(slices.Sorted(slices.Values(topics)), func(name string) bool { return endless || !strings.HasPrefix(name, "a/") })
		if got, ok := set.List("a/"); ok == endless || !slices.Equal(got, slices.Compact(want)) {
			t.Fatalf("List gives %q, %v", got, ok)
		}
	})
}

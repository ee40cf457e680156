package topic

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// The examples are those of section 4.7 of MQTT 5.
func TestMatch(t *testing.T) {
	for _, tt := range []struct{ filter, matches, misses string }{
		{"sport/tennis/player1/#", "sport/tennis/player1 sport/tennis/player1/ranking sport/tennis/player1/score/wimbledon", "sport/tennis"},
		{"sport/#", "sport sport/", "sports"},
		{"#", "sport / a/$b", "$SYS $SYS/monitor"},
		{"sport/tennis/+", "sport/tennis/player1 sport/tennis/player2", "sport/tennis/player1/ranking"},
		{"sport/+", "sport/", "sport"},
		{"+/+", "/finance", "finance"},
		{"/+", "/finance", "a/finance"},
		{"+", "finance", "/finance"},
		{"+/monitor/Clients", "a/monitor/Clients", "$SYS/monitor/Clients"},
		{"$SYS/#", "$SYS/monitor/Clients", "SYS/monitor"},
		{"$SYS/monitor/+", "$SYS/monitor/Clients", "$SYS/monitor"},
		{"ACCOUNTS", "ACCOUNTS", "Accounts /ACCOUNTS ACCOUNTS/"},
	} {
		for want, names := range map[bool]string{true: tt.matches, false: tt.misses} {
			for name := range strings.FieldsSeq(names) {
				if got := Match(tt.filter, name); got != want {
					t.Errorf("Match(%q, %q) = %v", tt.filter, name, got)
				}
			}
		}
	}
}

func TestCheckFilter(t *testing.T) {
	for valid, filters := range map[bool][]string{
		true:  {"#", "+", "/", "sport/tennis/#", "+/tennis/#", "sport/+/player1", "Accounts payable"},
		false: {"", "sport/tennis#", "sport/tennis/#/ranking", "sport+", "#/", "++"},
	} {
		for _, filter := range filters {
			if err := CheckFilter(filter); (err == nil) != valid {
				t.Errorf("CheckFilter(%q) = %v", filter, err)
			}
		}
	}
}

func TestPrefix(t *testing.T) {
	for filter, want := range map[string]string{"a/b": "a/b", "a/+/c": "a/", "a/#": "a", "#": "", "+/b": ""} {
		if got, exact := Prefix(filter); got != want || exact != (filter == want) {
			t.Errorf("Prefix(%q) = %q, %v; want %q", filter, got, exact, want)
		}
	}
}

func TestTreeMatchAndPrefixAgree(t *testing.T) {
	path := func(levels ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(levels), 1, 4), func(l []string) string { return strings.Join(l, "/") })
	}
	names := path("a", "ab", "", "$a").Filter(func(s string) bool { return s != "" })
	filters := path("+", "a", "#", "ab", "", "$a").Filter(func(s string) bool { return CheckFilter(s) == nil })

	rapid.Check(t, func(t *rapid.T) {
		var tree Tree[int]
		held := rapid.SliceOfN(filters, 1, 20).Draw(t, "filters")
		for i, filter := range held {
			tree.Add(filter, i)
		}
		for n := len(held); n > 0; n-- {
			name := names.Draw(t, "topic")
			var want []int
			for i, filter := range held[:n] {
				prefix, exact := Prefix(filter)
				matches := Match(filter, name)
				if matches && !strings.HasPrefix(name, prefix) || exact && matches != (name == prefix) {
					t.Fatalf("Match(%q, %q) = %v, but Prefix = %q, %v", filter, name, matches, prefix, exact)
				}
				if matches {
					want = append(want, i)
				}
			}
			if got := slices.Sorted(slices.Values(tree.Match(nil, name))); !slices.Equal(got, want) {
				t.Fatalf("of %q the tree matches %v to %q, want %v", held[:n], got, name, want)
			}
			tree.Remove(held[n-1], n-1)
		}
		if len(tree.children) > 0 {
			t.Fatalf("an emptied tree keeps %v", tree.children)
		}
	})
}

func TestOverlap(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"a", "a"}: true, {"a/+", "+/b"}: true, {"a/#", "a"}: true, {"#", "a/b"}: true,
		{"a", "b"}: false, {"a/+", "a"}: false, {"a/+/c", "a/+/d"}: false, {"a/b/#", "a"}: false,
	} {
		if Overlap(pair[0], pair[1]) != want || Overlap(pair[1], pair[0]) != want {
			t.Errorf("%q: want %v", pair, want)
		}
	}
}

func TestCut(t *testing.T) {
	for _, tt := range []struct {
		piece, topic, rest string
		ok                 bool
	}{
		{"a/dev-", "a/dev-1/x", "1/x", true},
		{"+/", "a/b/c", "b/c", true},
		{"/+", "/a/b", "/b", true},
		{"/#", "", "", true},
		{"/#", "x", "", false},
		{"a/", "a", "", false},
	} {
		if rest, ok := Cut(tt.piece, tt.topic); rest != tt.rest || ok != tt.ok {
			t.Errorf("Cut(%q, %q) = %q, %v", tt.piece, tt.topic, rest, ok)
		}
	}
}

func TestCovers(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"a/+/+", "a/+/b"}: true, {"a/#", "a"}: true, {"a/+/#", "a/b/#"}: true, {"#", "+/b"}: true, {"a/b", "a/b"}: true,
		{"a/+/b", "a/+/+"}: false, {"a/+", "a/#"}: false, {"a/+/#", "a/#"}: false, {"a/+", "a"}: false, {"a", "a/b"}: false, {"#", "$SYS/a"}: false,
	} {
		if got := Covers(pair[0], pair[1]); got != want {
			t.Errorf("Covers(%q, %q) is %v", pair[0], pair[1], got)
		}
	}
}

package accounts

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"example.com/rollcall/internal/topic"
)

func TestReadScopeHoldsAllThatMayBeRead(t *testing.T) {
	file := filepath.Join(t.TempDir(), "acl")
	names := []string{"a", "ab", "a/b", "a%", "a%2Fb"}
	roots, levels := []string{"devices", "presence", "a", "x"}, []string{"a", "ab", "a%2Fb", "a%", "a%25", "a%252Fb", "b"}
	join := func(t *rapid.T, extra ...string) string {
		root := rapid.SampledFrom(slices.Concat(roots, extra)).Draw(t, "root")
		rest := rapid.SliceOfN(rapid.SampledFrom(slices.Concat(levels, extra)), 0, 2).Draw(t, "levels")
		return strings.Join(append([]string{root}, rest...), "/")
	}
	rapid.Check(t, func(t *rapid.T) {
		text := ""
		for range 4 {
			text += rapid.SampledFrom([]string{"pattern read ", "user a\ntopic read "}).Draw(t, "kind") + join(t, "+", "%u", "%c", "%ub") + rapid.SampledFrom([]string{"", "/#"}).Draw(t, "end") + "\n"
		}
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		devices := rapid.SliceOfN(rapid.SampledFrom([]string{"a/*", "a?", "a%", "b"}), 0, 2).Draw(t, "devices")
		policy, err := Load(rapid.SampledFrom([]RuleSet{Roles, Mosquitto}).Draw(t, "rules"), "", file, []Rule{{Match: "*", Role: Hub, Devices: devices, Clients: []string{"*"}}})
		if err != nil {
			t.Fatal(err)
		}
		grant, err := policy.Grant(rapid.SampledFrom(names).Draw(t, "user"), rapid.SampledFrom(names).Draw(t, "client"), false)
		if err != nil {
			t.Fatal(err)
		}
		set := topic.NewSet(grant.ReadScope())
		for range 100 {
			name := join(t)
			if next, _ := set.Seek(name); grant.MayRead(name) && next != name {
				t.Fatalf("%q may be read, but is not in %v", name, set)
			}
		}
	})
}

func TestReadScopeOfADeviceIsItsOwnTopics(t *testing.T) {
	policy, err := Load(Roles, "", "", nil)
	if err != nil {
		t.Fatal(err)
	}
	grant, err := policy.Grant("pump-1", "", true)
	if err != nil {
		t.Fatal(err)
	}
	topics, prefixes := grant.ReadScope()
	if !slices.Equal(topics, []string{"presence/pump-1"}) || !slices.Equal(prefixes, []string{"devices/pump-1/"}) {
		t.Errorf("got the topics %q and the prefixes %q", topics, prefixes)
	}
}

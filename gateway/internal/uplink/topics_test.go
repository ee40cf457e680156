package uplink

import (
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestRecordTopics(t *testing.T) {
	names := newTopics("a")
	for id, level := range map[string]string{
		"pump-1": "pump-1", "a b": "a%20b", "a%20b": "a%2520b", "a/+#": "a%2F%2B%23", "é\u00a0\x7f": "é%C2%A0%7F", "*": "%2A", "a*": "a*",
	} {
		if got := names.record(id); got != "sites/a/presence/"+level {
			t.Errorf("%q is on %s, want %s", id, got, level)
		}
	}
	for _, level := range []string{"a b", "%61", "%2f", "%"} {
		if id := names.device(names.presence + level); id != "" {
			t.Errorf("%q is taken for %s", level, id)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		id := rapid.String().Draw(t, "id")
		name := names.record(id)
		if decoded, _ := url.PathUnescape(strings.TrimPrefix(name, names.presence)); decoded != id || names.device(name) != id {
			t.Fatalf("%s reads back as %q and %q", name, decoded, names.device(name))
		}
	})
}

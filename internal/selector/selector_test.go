package selector

import (
	"strings"
	"testing"

	"example.com/rollcall/internal/wire"
)

func TestAnyGlobAndEveryLabelMustFit(t *testing.T) {
	labels, err := wire.LabelsOf(map[string]string{"customer": "acme", "line": "north=2"})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		globs, labels string
		want          bool
	}{
		{"", "", true},
		{"valve-* pump-*", "", true},
		{"valve-*", "customer=acme", false},
		{"pump-?", "Customer=ac* line=north=2", true},
		{"", "customer=acme line=south", false},
		{"", "customer=Acme", false},
		{"", "customer=a* customer=*e", true},
		{"", "site=*", false},
	} {
		s, err := Parse(strings.Fields(c.globs), strings.Fields(c.labels))
		if got := s.Matches("pump-1", labels); got != c.want || err != nil {
			t.Errorf("%v: got %v, %v; want %v", s, got, err, c.want)
		}
		if n := testing.AllocsPerRun(1, func() { s.Matches("pump-1", labels) }); n > 0 {
			t.Errorf("%v: %v allocations", s, n)
		}
	}
}

func TestLabelNeedsAKeyAndAValue(t *testing.T) {
	for _, text := range []string{"customer", "customer=", "=acme"} {
		if _, err := Parse(nil, []string{text}); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

package csvtext

import (
	"regexp"
	"testing"
)

func FuzzEscapedTextIsNoFormulaAndComesBack(f *testing.F) {
	for _, seed := range []string{"", "pump", "=1+1", " -2", "'", "'=x", "'t Hooft", "a;=b", "a;'=b", "a\t\"@b", "\t=x", ";;+", ";'"} {
		f.Add(seed)
	}
	formula := regexp.MustCompile(`(^ *|[;\t][ "]*)[=+@-]`)
	f.Fuzz(func(t *testing.T, text string) {
		cell := Escape(text)
		if formula.MatchString(cell) || Unescape(cell) != text {
			t.Errorf("%q is written as %q, and read as %q", text, cell, Unescape(cell))
		}
	})
}

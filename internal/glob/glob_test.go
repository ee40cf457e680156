package glob

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestMatchAgreesWithARegularExpression(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.StringOfN(rapid.RuneFrom([]rune("a/ü[**?")), 0, 5, -1).Draw(t, "pattern")
		expr := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(pattern))
		re := regexp.MustCompile("^" + expr + "$")
		for _, s := range rapid.SliceOfN(rapid.StringOfN(rapid.RuneFrom([]rune("aA/ü[*")), 0, 5, -1), 20, 20).Draw(t, "texts") {
			if got := Match(pattern, s); got != re.MatchString(s) {
				t.Fatalf("Match(%q, %q) = %v", pattern, s, got)
			}
		}
	})
}

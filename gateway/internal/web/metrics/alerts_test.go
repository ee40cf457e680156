package metrics

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

const (
	rulesFile     = "../../../../packaging/alerts.yml"
	ruleTestsFile = "../../../../packaging/alerts_test.yml"
	alertsPage    = "../../../../docs/monitoring.md"
	metricsPage   = "../../../../docs/metrics.md"
)

// found returns the first group of each match in a text.
func found(t *testing.T, pattern, text string) (groups []string) {
	t.Helper()
	for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		groups = append(groups, m[1])
	}
	if groups == nil {
		t.Fatalf("nothing matches %s", pattern)
	}
	return groups
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestPromtoolAgrees(t *testing.T) {
	if testing.Short() {
		t.Skip("promtool takes more than a second")
	}
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("promtool is missing; Debian has it in the package prometheus")
	}
	for _, args := range [][]string{
		{"check", "rules", "--lint-fatal", rulesFile}, {"test", "rules", ruleTestsFile}, {"check", "metrics"},
	} {
		cmd := exec.CommandContext(t.Context(), "promtool", args...)
		cmd.Stdin = strings.NewReader(scraped(t, New(), busyStatus))
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", cmd, err, out)
		}
	}
}

func TestRulesUseWhatExists(t *testing.T) {
	rules, text := read(t, rulesFile), scraped(t, New(), busyStatus)
	for _, name := range found(t, `[^:](rollcall_\w+)`, rules) {
		if !regexp.MustCompile(`(?m)^` + name + `[ {]`).MatchString(text) {
			t.Errorf("there is no metric %s", name)
		}
	}
	for reason := range strings.SplitSeq(strings.Join(found(t, `reason=~?"(.*?)"`, rules), "|"), "|") {
		if !strings.Contains(text, `{reason="`+reason+`"}`) {
			t.Errorf("there is no reason %s", reason)
		}
	}
}

func TestEveryAlertIsTested(t *testing.T) {
	tests := read(t, ruleTestsFile)
	for _, name := range found(t, `alert: (\w+)`, read(t, rulesFile)) {
		if !strings.Contains(tests, `"`+name+`"`) {
			t.Errorf("no case makes %s fire", name)
		}
	}
}

func TestManualListsEveryMetricAndAlert(t *testing.T) {
	manual := read(t, alertsPage) + read(t, metricsPage)
	metrics := found(t, `# TYPE rollcall_(\w+)`, scraped(t, New(), busyStatus))
	for _, name := range append(metrics, found(t, `alert: (\w+)`, read(t, rulesFile))...) {
		if !strings.Contains(manual, "`"+name+"`") && !strings.Contains(manual, "`"+name+"{") {
			t.Errorf("the manual lacks %s", name)
		}
	}
}

package httpapi

import (
	"fmt"
	"testing"

	"example.com/rollcall/internal/report"
)

func TestARankedReportHasTheLowestRowsAndCountsAll(t *testing.T) {
	row := func(id string, percent *float64) report.DeviceUptime {
		return report.DeviceUptime{Device: id, Totals: report.Totals{Percent: percent}}
	}
	u := report.Uptime{Devices: []report.DeviceUptime{row("a", nil), row("b", new(100.0)), row("c", new(99.5)), row("d", new(100.0))}}
	ranking{lowestFirst: true, limit: 3}.apply(&u)
	var ids []string
	for _, d := range u.Devices {
		ids = append(ids, d.Device)
	}
	equal(t, "rows", fmt.Sprint(ids, *u.Rows), "[c b d] 4")
}

package httpapi

import (
	"encoding/csv"
	"strings"
	"testing"
	"time"

	"example.com/rollcall/internal/report"
)

func TestUptimeRanges(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		time.Sleep(time.Until(time.Date(2000, 3, 31, 23, 0, 0, 0, time.UTC)))
		for query, want := range map[string]string{
			"":                              "2000-03-02 2000-03-31",
			"from=2000-03-31":               "2000-03-31 2000-03-31",
			"to=2000-01-30":                 "2000-01-01 2000-01-30",
			"from=1997-01-01&to=1999-09-27": "1997-01-01 1999-09-27",
			"month=this":                    "2000-03-01 2000-03-31",
			"month=last":                    "2000-02-01 2000-02-29",
			"month=1999-12":                 "1999-12-01 1999-12-31",
		} {
			u := get[report.Uptime](r, "/api/v1/uptime?"+query)
			equal(t, query, u.From+" "+u.To, want)
		}
		r.expect(400, "GET /api/v1/uptime?from=1997-01-01&to=1999-09-28")
		time.Sleep(2 * day)
		equal(t, "end of this month", get[report.Uptime](r, "/api/v1/uptime?month=this").To, "2000-04-02")
	})
}

func TestUptimeByDeviceAndDay(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.put(up("a*"), up("ab"), up("c"))
		const june = "/api/v1/uptime?month=1999-06&"
		for query, want := range map[string]int{"": 3, "match=a*": 2, "device=a*": 1, "by=day": 0} {
			equal(t, query, len(get[report.Uptime](r, june+query).Devices), want)
		}
		const columns = ",up_seconds,down_seconds,unknown_seconds,percent\n"
		a := r.expect(200, "GET "+june+"format=csv&device=c")
		equal(t, "by device", a.text, "device"+columns+"c,7,1,2,87.5\n")
		equal(t, "name", a.Header.Get("Content-Disposition"), "attachment; filename=uptime-by-device-1999-06-01-to-1999-06-30.csv")
		equal(t, "by day", r.expect(200, "GET "+june+"format=csv&by=day").text, "day"+columns+"1999-06-01,7,1,2,87.5\n1999-06-30,0,0,0,\n")
	})
}

func TestIDStaysTextInASpreadsheet(t *testing.T) {
	for id, want := range map[string]string{
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@A1": "'@A1", "\t=1": "'\t'=1", "a;=1;b": "a;'=1;b", "\r=1": "'\r=1", " =1": "' =1",
		"'=1": "''=1", "a-1": "a-1", `a",=1`: `a",=1`, "a\n=1": "a\n=1",
	} {
		var text strings.Builder
		must(t, writeCSV(&text, report.Uptime{Devices: []report.DeviceUptime{{Device: id}}}, "device"))
		rows, err := csv.NewReader(strings.NewReader(text.String())).ReadAll()
		must(t, err)
		equal(t, "cell", rows[1][0], want)
	}
}

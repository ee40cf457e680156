package httpapi

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/rollcall/internal/report"
)

func TestOutagesOfARange(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for query, want := range map[string]string{
			"from=1999-03-01&to=1999-03-01":      "1999-03-01T00:00:00Z 1999-03-02T00:00:00Z",
			"month=1999-03&tz=Europe/Berlin":     "1999-02-28T23:00:00Z 1999-03-31T22:00:00Z",
			"from=1999-03-01T08:00:00+01:00":     "1999-03-01T07:00:00Z 0001-01-01T00:00:00Z",
			"to=1999-10-02&tz=America/Sao_Paulo": "0001-01-01T00:00:00Z 1999-10-03T03:00:00Z", // That night had no midnight.
		} {
			r.expect(200, "GET /api/v1/outages?"+query)
			equal(t, query, r.ledger.asked.From.UTC().Format(time.RFC3339)+" "+r.ledger.asked.To.UTC().Format(time.RFC3339), want)
		}
	})
}

func TestCSVHasEveryOutage(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.put(up("=a"), up("b"))
		const header, row = "device,start,end,seconds,reason,via,count", ",1999-06-01T10:00:00.000Z,1999-06-01T10:01:00.000Z,60,hub_lost,,2"
		equal(t, "all", r.expect(200, "GET /api/v1/outages?format=csv").text, header+"\n'=a"+row+"\nb"+row+"\n")
		equal(t, "one page of a range", r.expect(200, "GET /api/v1/outages?format=csv&limit=1&month=1999-06").text,
			header+",down_seconds,planned_seconds\n'=a"+row+",40,20\n")
	})
}

func TestUptimeDetailsAndGroupsInCSV(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		pump := up("pump")
		pump.Name = "@feed"
		r.put(pump)
		const june, columns = "GET /api/v1/uptime?month=1999-06&format=csv&", ",up_seconds,down_seconds,unknown_seconds,percent"
		a := r.expect(200, june+"detail=true")
		equal(t, "detail", a.text, "device"+columns+",planned_seconds,outages,longest_seconds,name\npump,7,1,2,87.5,3,4,1,'@feed\n")
		equal(t, "header", a.Header.Get(utcDaysHeader), "1999-06-01")
		equal(t, "group", r.expect(200, june+"group=Line").text, "group"+columns+",devices\n'=line,7,1,2,87.5,1\n")
		equal(t, "days below", r.expect(200, june+"by=day&below=90").text, "day"+columns+"\n1999-06-01,7,1,2,87.5\n")
	})
}

func TestTodayIsThatOfTheZone(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.ledger.zone = time.FixedZone("west", -5*3600) // The bubble begins on 1 January 2000, at midnight in UTC.
		equal(t, "the site's", get[report.Uptime](r, "/api/v1/uptime?month=last").To, "1999-11-30")
		equal(t, "that of tz", get[report.Uptime](r, "/api/v1/uptime?month=last&tz=Asia/Tokyo").To, "1999-12-31")
	})
}

func TestBadReportParametersAreNamed(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for target, name := range map[string]string{
			"uptime?tz=Berlin": "tz", "uptime?tz=Local": "tz", "uptime?below=NaN": "below", "uptime?below=101": "below",
			"uptime?detail=much": "detail", "uptime?group=line&by=day": "group", "outages?from=March": "from",
			"outages?from=1999-02-02&to=1999-02-01": "from", "outages?month=last&to=1999-02-01": "month",
		} {
			if got := decode[report.Failure](t, r.expect(400, "GET /api/v1/"+target)).Error; !strings.Contains(got, strconv.Quote(name)) {
				t.Errorf("%s: %q does not name %s", target, got, name)
			}
		}
	})
}

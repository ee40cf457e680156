package httpapi

import (
	"fmt"
	"testing"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

func TestASearchSendsOnePageAndCountsTheRest(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.put(up("pump-10"), up("pump-9"), down("pump-11"), down("valve-*"), down("valve-1"))
		r.login.Store(true)
		found := func(user, query string) (text string) {
			a := r.expect(200, "GET /api/v1/search?"+query, as(user))
			r.contract(as(user)).Check(t, a.Response, a.text)
			page := decode[report.Found](t, a)
			for _, rec := range page.Devices {
				text += rec.Device + " "
			}
			return text + fmt.Sprint("of ", page.Total)
		}
		equal(t, "first page", found("admin", "q=PUMP&limit=2"), "pump-11 pump-9 of 3")
		equal(t, "by name", found("admin", "sort=name&offset=1&limit=2"), "pump-10 pump-11 of 5")
		equal(t, "past the end", found("admin", "offset=9"), "of 5")
		equal(t, "exact ids", found("admin", "only=valve-*&only=pump-9"), "valve-* pump-9 of 2")
		equal(t, "hidden devices", found("pump-admin", "q=valve"), "of 0")

		r.expect(400, "DELETE /api/v1/devices?q=%20&state=not_reporting", as("admin"))
		r.expect(200, "DELETE /api/v1/devices?only=valve-*", as("admin"))
		r.expect(200, "DELETE /api/v1/devices?match=*&q=pump", as("admin"))
		equal(t, "after forgetting", found("admin", ""), "valve-1 pump-9 pump-10 of 3")
	})
}

func TestLabelsAreCountedUpToALimit(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for i := range report.MaxLabelValues + 5 {
			rec := up(fmt.Sprint("valve-", i))
			rec.Labels = wire.Labels(fmt.Sprint("line\x00north\x00serial\x00", i, "\x00"))
			r.put(rec)
		}
		a := r.expect(200, "GET /api/v1/labels")
		r.contract().Check(t, a.Response, a.text)
		labels := decode[report.LabelKeys](t, a).Labels
		equal(t, "line", fmt.Sprint(labels[0]), fmt.Sprintf("{line [{north %d}] false}", report.MaxLabelValues+5))
		equal(t, "serials", len(labels[1].Values), report.MaxLabelValues)
		equal(t, "more serials", labels[1].More, true)
		r.login.Store(true)
		equal(t, "labels of hidden devices", len(get[report.LabelKeys](r, "/api/v1/labels", as("pump-admin")).Labels), 0)
	})
}

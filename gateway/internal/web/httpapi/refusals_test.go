package httpapi

import (
	"net"
	"strings"
	"testing"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/refusals"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

func (r *rig) refuseLogins(ids ...string) {
	for _, id := range ids {
		r.server.cfg.Refusals.Record(broker.Refused{
			Action: broker.ActionConnect, ClientID: id, User: id, Address: &net.TCPAddr{IP: net.IPv4(10, 0, 0, 1), Port: 1},
			Err: refusals.Because(refusals.WrongPassword, broker.ErrBadLogin),
		})
	}
}

func TestRefusalsExplainDevices(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.put(wire.Record{Device: "pump-1", Reason: wire.NeverSeen})
		r.refuseLogins("pump-1", "pump-2")
		a := r.expect(200, "GET /api/v1/refusals")
		r.contract().Check(t, a.Response, a.text)
		equal(t, "refusals", len(decode[report.Refusals](t, a).Refusals), 2)
		equal(t, "matching", len(get[report.Refusals](r, "/api/v1/refusals?match=*-2").Refusals), 1)

		d := get[report.Device](r, devicesPath+"/pump-1")
		if d.Refusal == nil || !strings.Contains(d.Explanation, "The password is wrong.") {
			t.Errorf("not explained: %+v", d)
		}
		if text := r.expect(404, "GET "+devicesPath+"/pump-2").text; !strings.Contains(text, "The password is wrong.") {
			t.Errorf("not explained: %s", text)
		}
	})
}

func TestRefusalOfAHiddenIDAnswersAsAnUnknownOne(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.login.Store(true)
		r.refuseLogins("valve-1")
		user := as("pump-admin")
		equal(t, "answer", r.expect(404, "GET "+devicesPath+"/valve-1", user).text, r.expect(404, "GET "+devicesPath+"/pump-9", user).text)
		equal(t, "list", r.expect(200, "GET /api/v1/refusals", user).text, `{"refusals":[]}`+"\n")
	})
}

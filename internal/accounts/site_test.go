package accounts

import (
	"slices"
	"testing"
)

func TestAtACentreAnAccountSpeaksOnlyForTheSiteOfItsName(t *testing.T) {
	rights{"sites/north/status": ""}.check(t, plant(t, ""), "north", "north")
	p := plant(t, "user pump\ntopic deny sites/#\n").AsCentre()
	for _, id := range []string{"north", "north-audit", "rollcall-north", "rollcall-north-audit"} {
		rights{"sites/north/status": "rw", "sites/north/presence/a": "rw", "sites/north-2/status": "", "sites/south/x": ""}.check(t, p, "north", id)
	}
	rights{"sites/pump/status": "denied"}.check(t, p, "pump", "pump")
	rights{"sites/scada/status": "r"}.check(t, p, "scada", "scada")
	if _, err := p.Grant("north", "rollcall-south", false); err == nil {
		t.Error("north may use the client id of south")
	}

	g := must(p.Grant("north", "north", false))
	if _, prefixes := g.ReadScope(); !slices.Contains(prefixes, "sites/north/") || !g.MaySubscribe("sites/north/presence/+") {
		t.Errorf("north cannot read its records back; its scope is %q", prefixes)
	}
	if g.IsUplink("") || !g.IsUplink("sites/north/status") || !must(p.Grant("north", "rollcall-north-audit", false)).IsUplink("") {
		t.Error("an uplink is not told from a device by its will, or by the client id of its audit")
	}

	open := must(Load(Mosquitto, "", "", plantRules())).AsCentre()
	rights{"sites/north/status": "rw", "sites/south/status": "r", "sites/south/checkpoint": "r", "sites/south/command": "rw"}.check(t, open, "north", "x")
	rights{"sites/south/status": "rw"}.check(t, open, "ops", "x")
}

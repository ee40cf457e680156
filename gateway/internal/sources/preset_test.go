package sources

import (
	"strings"
	"testing"
)

func TestPresetsUnderAPrefix(t *testing.T) {
	s := newSet(t, []string{"tasmota"},
		Source{Preset: "zigbee2mqtt", Prefix: "site/z2m/"},
		Source{Preset: "tasmota", Prefix: "plant/2", IDPrefix: "p2-"},
		Source{Preset: "homie", Prefix: "lab", IDPrefix: "lab/"},
		Source{Preset: "thingsboard", IDPrefix: "tb-"},
	)
	checkReadings(t, s, []reading{
		{"site/z2m/bridge/state", "online", status("site/z2m", Online)},
		{"site/z2m/lamp/availability", "online", Signal{ID: "lamp", State: Online, Status: true, Hub: "site/z2m"}},
		{topic: "zigbee2mqtt/bridge/state", payload: "online"},
		{"tele/a/LWT", "Online", status("a", Online)},
		{"plant/2/tele/a/LWT", "Online", status("p2-a", Online)},
		{"lab/a/$state", "ready", status("lab/a", Online)},
		{"v1/gateway/connect", `{"device":"a"}`, ofKind(FromHub, event("tb-a", Online))},
		{topic: "v1/gateway/connect", payload: `{}`},
	})
	if hub, _ := s.Root("lab/5/a/$description", []byte(`{"root":"b"}`)); hub != "lab/b" {
		t.Errorf("the root is %q, want lab/b", hub)
	}
}

func TestWordsAsProgramsSendThem(t *testing.T) {
	s := newSet(t, nil,
		upDown("c/<id>"),
		Source{Topic: "bool/<id>", Field: "up", Online: []string{"true"}, Offline: []string{"false"}},
		Source{Topic: "enum/<id>", Field: "state", Online: []string{"ON"}, Offline: []string{"OFF"}, Absent: "OFF"},
		Source{Topic: "text/<id>", Field: "state", Online: []string{"ON"}, Offline: []string{"OFF"}},
	)
	checkReadings(t, s, []reading{
		{"c/a", "down\x00", status("a", Offline)},
		{"bool/a", "{\"up\":true}\n\x00", status("a", Online)},
		{"bool/a", `{"id":"a"}`, status("a", Offline)},
		{"bool/a", `{"id":`, status("a", None)},
		{"bool/a", "", status("a", None)},
		{"enum/a", `{}`, status("a", Offline)},
		{"text/a", `{}`, status("a", None)},
	})
}

func TestFaultsOfPresetsAndHubsNameTheirKey(t *testing.T) {
	withHub, withAbsent := upDown("x/<id>"), upDown("x/<id>")
	withHub.Hub, withAbsent.Absent = "<line>", "down"
	for want, source := range map[string]Source{
		"preset must be one of":    {Preset: "zigbee"},
		"preset goes only with":    {Preset: "tasmota", Topic: "x/<id>"},
		"prefix must be the start": {Preset: "tasmota", Prefix: "site/#"},
		"prefix needs preset":      {Prefix: "site"},
		"hub can hold <line> only": withHub,
		"absent needs field":       withAbsent,
	} {
		if _, err := New(nil, []Source{source}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", source, err, want)
		}
	}
}

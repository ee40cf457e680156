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

func TestPrefixStaysOutOfTheGatewaysOwnTopics(t *testing.T) {
	for prefix, allowed := range map[string]bool{
		"devices": false, "devices/": false, "devices/hall": false, "presence/a": false, "$SYS": false, "$share/g": false,
		"devices2": true, "site/devices": true,
	} {
		if _, err := New(nil, []Source{{Preset: "wled", Prefix: prefix}}); (err == nil) != allowed {
			t.Errorf("prefix %q: got the error %v, want allowed = %v", prefix, err, allowed)
		}
	}
}

func TestPresetIsListedOnceForEachPrefix(t *testing.T) {
	for _, tt := range []struct {
		names   []string
		entries []Source
		want    string
	}{
		{nil, []Source{{Preset: "wled", Prefix: "a"}, {Preset: "wled", Prefix: "a/", IDPrefix: "x"}}, `source 2: preset "wled" has the same prefix in an earlier entry`},
		{nil, []Source{{Preset: "wled"}, {Preset: "wled", Prefix: "wled"}}, `source 2: preset "wled" has the same prefix in an earlier entry`},
		{[]string{"tasmota"}, []Source{{Preset: "tasmota", IDPrefix: "x"}}, `source 1: preset "tasmota" has the same prefix in presence.sources`},
	} {
		if _, err := New(tt.names, tt.entries); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%v, %+v: got %v, want %q", tt.names, tt.entries, err, tt.want)
		}
	}
	newSet(t, []string{"wled", "wled"}, Source{Preset: "wled", Prefix: "a"}, Source{Preset: "homie", Prefix: "a"})
}

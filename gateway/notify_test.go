package gateway

import (
	"strings"
	"testing"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
)

func TestUplinkForwardsAnMQTTChannel(t *testing.T) {
	_, centre := start(t, testConfig(t))
	subscriber := mqtttest.Connect(t, centre.Addr, mqtttest.Options{})
	subscriber.SubscribeTo("sites/plant-1/alerts")

	cfg := testConfig(t)
	cfg.Uplink.URL, cfg.Uplink.Site, cfg.Uplink.Forward = URLs{"mqtt://" + centre.Addr}, "plant-1", []string{"alerts"}
	cfg.Notify = []Channel{{Name: "bus", Type: "mqtt", Topic: "alerts"}}
	g, _ := start(t, cfg)
	g.parts.notifier.Enqueue("bus", "key", report.Notification{Type: report.IncidentOpened, Data: report.Incident{ID: 7}})
	if got := subscriber.Next().Payload; !strings.Contains(got, `"data":{"id":7,`) {
		t.Errorf("the centre got %s", got)
	}
}

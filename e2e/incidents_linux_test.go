package e2e

import (
	"encoding/json"
	"fmt"
	"testing"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
)

func TestFailingDiskIsItselfTold(t *testing.T) {
	t.Parallel()
	d := serve(t, configPlus(t, `
[[alerts]]
after = "0s"
clear_after = "0s"

[incidents]
notify = ["bus"]

[[notify]]
name = "bus"
type = "mqtt"
topic = "alerts"
`))
	listener := d.Tool()
	listener.SubscribeTo("alerts")
	expect := func(want string) {
		t.Helper()
		var n report.Notification
		noError(t, json.Unmarshal([]byte(listener.Next().Payload), &n))
		mqtttest.Equal(t, "notification", fmt.Sprintf("%s %s %s", n.Type, n.Data.Subject, n.Data.Severity), want)
	}
	d.fillDisk(true)
	d.Connect("pump")
	expect("incident.opened storage critical")
	d.fillDisk(false)
	expect("incident.resolved storage critical")
}

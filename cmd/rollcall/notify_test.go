package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
)

func TestNotifyTestPrintsTheAnswer(t *testing.T) {
	t.Parallel()
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/gone" {
			w.WriteHeader(http.StatusGone)
		}
		fmt.Fprint(w, "noted", hostile)
	}))
	defer receiver.Close()
	p := openPlant(t, t.TempDir(), fmt.Sprintf(`deadman.url = %[1]q
notify = [{name = "hook", type = "webhook", url = %[1]q}, {name = "bus", type = "mqtt", topic = "alerts"}]`, receiver.URL))

	p.says(0, "Sent to hook: 200 OK: noted", "notify", "test", "hook")
	p.says(exitFailure, `has the name "pager"`, "notify", "test", "pager")
	p.says(0, "bus (mqtt): not used yet", "status")
	mqtttest.Eventually(t, "a ping", func() bool { return strings.Contains(p.says(0, "Deadman", "status"), "last ping at") })

	subscriber := mqtttest.Connect(t, p.Addrs()[0].String(), mqtttest.Options{})
	subscriber.SubscribeTo("alerts")
	p.says(0, "published on alerts", "notify", "test", "bus")
	mqtttest.Equal(t, "type", decode[report.Notification](t, subscriber.Next().Payload).Type, report.Test)

	cfg, err := gateway.LoadConfig(p.config)
	if err != nil {
		t.Fatal(err)
	}
	cfg.Notify[0].URL += "/gone"
	if err := p.Reload(cfg); err != nil {
		t.Fatal(err)
	}
	p.says(exitFailure, "send to hook: 410 Gone", "notify", "test", "hook")
}

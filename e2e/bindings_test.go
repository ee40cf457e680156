package e2e

import (
	"regexp"
	"testing"

	"example.com/rollcall/internal/mqtttest"
)

func TestRecordOnTheWire(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.Connect("hub").Bind(pump, `{"attributes": {"fw": "1.2"}}`)
	variable := regexp.MustCompile(`"seq":[1-9]\d*,"since":"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z)","time":"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z)"`)
	for id, want := range map[string]string{
		"hub": `{"device":"hub","isReporting":true,"isBound":true,"reason":"bound",...}`,
		pump:  `{"device":"pump","isReporting":true,"isBound":true,"reason":"bound",...,"via":"hub","attributes":{"fw":"1.2"}}`,
	} {
		payload := s.live.AwaitFunc(id, "its record", anyRecord).Message.Payload
		mqtttest.Equal(t, "payload", variable.ReplaceAllString(payload, "..."), want)
	}
}

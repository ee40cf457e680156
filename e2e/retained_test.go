package e2e

import (
	"fmt"
	"testing"

	"example.com/rollcall/internal/mqtttest"
)

func TestRetainedMessagesSurviveAKill(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	d := serve(t, config)
	kept := retainedOn("site/kept", "new")
	kept.QoS, kept.Properties = 2, mqtttest.Properties{{Property: mqtttest.PropContentType, Text: "text/plain"}}
	c := d.Tool()
	for _, m := range []mqtttest.Message{retainedOn(kept.Topic, "old"), retainedOn("site/gone", "x"), kept, retainedOn("site/gone", "")} {
		c.MustPublish(m)
	}
	// They are on disk within a second, and no later than the next record.
	c.Bind("valve", "")
	d.Watch().Await("valve", online(""))
	d.kill()

	got := serve(t, config).retainedMessages("site/#")
	if len(got) == 1 {
		kept.PacketID = got[0].PacketID
	}
	mqtttest.Equal(t, "retained messages", fmt.Sprint(got), fmt.Sprint([]mqtttest.Message{kept}))
}

package e2e

import (
	"testing"

	"example.com/rollcall/internal/mqtttest"
)

func TestUplinkLeavesTheCentreAloneWhileRecordsAreWithheld(t *testing.T) {
	t.Parallel()
	c := newCentre(t)
	config := configPlus(t, uplinkTable("5", c.addr))
	d := serve(t, config)
	bindMany(t, d.Connect("hub"), "d", 50, 0)
	c.awaitEqual(d.endpoint)
	d.kill()
	c.awaitStatus("the will", func(s siteStatus) bool { return !s.Online })
	c.connect().MustPublish(retainedOn(atCentre+"checkpoint", "")) // A cleared checkpoint calls for an audit.
	before := c.records("plant")

	d = serveOnFullDisk(t, config)
	mqtttest.Equal(t, "caught up", c.awaitStatus("a connection", func(s siteStatus) bool { return s.Online }).CaughtUp, false)
	d.expectFailing()
	mqtttest.Equal(t, "change at the centre", recordsDiffer(c.records("plant"), before), "")
	d.fillDisk(false)
	c.awaitEqual(d.endpoint)
}

package records_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
)

func TestRenewalsAreThoseOfAHubsRunningLeases(t *testing.T) {
	withSite(t, func(t *testing.T, s *sitetest.Site) {
		hub := s.Connect("hub")
		hub.Bind("idle", `{"ttl":1000}`)
		hub.Bind("renewed", `{"ttl":1000}`)
		hub.Bind("expired", `{"ttl":10}`)
		hub.Bind("without-lease", "")
		s.Connect("other-hub").Bind("other", `{"ttl":1000}`)
		time.Sleep(500 * time.Second)
		hub.Say("devices/renewed/temperature")
		time.Sleep(100 * time.Second)

		var ages []time.Duration
		for _, at := range s.Records.Table.RenewalsBy("hub") {
			ages = append(ages, time.Since(at).Round(10*time.Second))
		}
		slices.Sort(ages)
		mqtttest.Equal(t, "ages", fmt.Sprint(ages), "[1m40s 10m0s]")
	})
}

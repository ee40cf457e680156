package retention

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

// sweepFor runs a new sweeper for a time.
func sweepFor(s *sitetest.Site, d, forgetAfter time.Duration) {
	sweeper := New(forgetAfter, s.Records, s.Engine, slog.New(slog.DiscardHandler))
	for range d / time.Minute {
		time.Sleep(time.Minute)
		sweeper.Update(time.Now())
	}
}

func TestTheLongGoneAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 10 * time.Hour
		s := sitetest.Start(t)
		s.Connect("gone").Reset()
		sweepFor(s, 9*time.Hour, limit)
		s.Restart(100 * time.Hour) // The time that the gateway is down does not count.
		s.Connect("quiet")
		sweepFor(s, time.Hour/2, limit)
		s.Expect("gone", mqtttest.Offline(wire.ConnectionLost, ""))

		sweepFor(s, 12*time.Hour, 0)
		s.ExpectNothing("gone")
		sweepFor(s, 12*time.Hour, limit)
		s.Live.Expect("gone", mqtttest.State{Deleted: true})
		s.Expect("quiet", mqtttest.Online(""))
	})
}

func TestADeviceThatHasJustReturnedIsNotForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, func(s *sitetest.Site) { s.Config.Storage.CommitInterval = 24 * time.Hour })
		s.Connect("pump").Reset()
		time.Sleep(25 * time.Hour)

		// The table still says that the device has been gone for a day.
		s.Connect("pump").Reset()
		sweepFor(s, time.Hour, 2*time.Hour)
		mqtttest.Equal(t, "devices", s.Engine.Stats().Devices, 1)
	})
}

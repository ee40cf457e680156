package sitetest

import (
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

func TestCrashLeavesOutWhatAStopWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := Start(t, WithPresets, WithLogins, WithACL(""))
		s.LogIn("pump-1")
		s.Expect("pump-1", mqtttest.Online(""))
		s.Restart(time.Minute)
		s.Expect("pump-1", mqtttest.Offline(wire.Shutdown, ""))

		s.LogIn("pump-1")
		s.Expect("pump-1", mqtttest.Online(""))
		s.Crash()
		s.Expect("pump-1", mqtttest.Offline(wire.Restart, ""))
	})
}

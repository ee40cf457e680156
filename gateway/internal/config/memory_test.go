package config

import (
	"fmt"
	"testing"

	"example.com/rollcall/internal/mqtttest"
)

func loadWithMemory(t *testing.T, memory int64, more string) Config {
	t.Helper()
	cfg, err := Load(writeConfigFile(t, fmt.Sprintf("limits.memory = %d\n%s", memory, more)))
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func TestMemoryScalesOnlyWhatTheFileLeavesOut(t *testing.T) {
	// The file's max_connections is the unscaled default, which must not pass for a value left out.
	cfg := loadWithMemory(t, 256<<20, "limits.max_connections = 20000\nlimits.max_sessions = 0")
	mqtttest.Equal(t, "max_connections", cfg.Limits.MaxConnections, 20_000)
	mqtttest.Equal(t, "max_sessions", cfg.Limits.MaxSessions, 0)
	mqtttest.Equal(t, "max_queued_bytes", cfg.Limits.MaxQueuedBytes, 16<<20)
	mqtttest.Equal(t, "max_devices", cfg.Presence.MaxDevices, 62_500)
	mqtttest.Equal(t, "max_blocked", cfg.Pool.MaxBlocked, 25_000)
}

func TestScaledDefaultsHaveAFloorAndACeiling(t *testing.T) {
	mqtttest.Equal(t, "max_packet_size", loadWithMemory(t, minMemory, "").Limits.MaxPacketSize, 256<<10)
	mqtttest.Equal(t, "limits", ForBroker(loadWithMemory(t, 1<<60, "")), ForBroker(Default()))
}

package gateway_test

import (
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"example.com/rollcall/gateway"
)

func Example() {
	dir, err := os.MkdirTemp("", "rollcall")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	cfg := gateway.DefaultConfig()
	cfg.Storage.Path = filepath.Join(dir, "presence.db")
	cfg.Listeners = []gateway.Listener{{Address: "127.0.0.1:0"}} // Addrs says which port
	cfg.HTTP.Address = ""
	cfg.Devices = []gateway.Rule{{Match: "pump-*", Strategy: gateway.Heartbeat, Timeout: 90 * time.Second}}

	g, err := gateway.Start(cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("devices:", g.Stats().Devices)
	if err := g.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: devices: 0
}

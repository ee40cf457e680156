package e2e

import (
	"path/filepath"
	"testing"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
)

func TestOnTheGatewaysOwnBrokerASiteNeedsOnlyALoginAndIsOneIncident(t *testing.T) {
	t.Parallel()
	for _, rules := range []string{"roles", "mosquitto"} {
		runParallel(t, rules, func(t *testing.T) {
			centre := start(t, alertingAtOnce, func(cfg *gateway.Config) {
				cfg.Presence.Sources, cfg.Listeners[0].AllowAnonymous, cfg.Auth.Rules = []string{"sites"}, new(true), rules
				cfg.Auth.PasswordFile = mqtttest.WriteFile(t, filepath.Join(t.TempDir(), "passwords"), mqtttest.PasswordLines("plant", "mine", "root"))
				cfg.Auth.Users = []gateway.User{{Match: "root", Role: "admin"}}
			})
			w := newWAN(t, centre.Addr)
			plant := start(t, linkedTo("5", w.addr), func(cfg *gateway.Config) {
				cfg.Uplink.Username, cfg.Uplink.Password = "plant", mqtttest.PasswordOf("plant")
			})
			plant.Connect("pump")
			root := centre.api().as("root")
			awaitSites(root, "plant online 1/1")
			// A record of the uplink's own connection would be a second incident when the site dies.
			mqtttest.Equal(t, "the devices", root.listed(""), "plant/pump")

			mine := centre.ConnectWith(mqtttest.As("mine"))
			mine.ExpectMayNotPublish("sites/plant/status")
			mine.ExpectMayNotPublish("sites/plant/presence/pump")
			w.cut()
			awaitSites(root, "plant offline 0/1")
		})
	}
}

package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

// awaitSites waits for these sites, each given as its name, its state and its counts.
func awaitSites(c apiClient, want string) {
	c.t.Helper()
	awaitSlowly(c.t, 2*mqtttest.Patience, func() string {
		var got []string
		for _, s := range fetch[report.Sites](c, "sites").Sites {
			got = append(got, fmt.Sprintf("%s %s %d/%d", s.Name, s.State, s.Reporting, s.Devices))
		}
		if strings.Join(got, ", ") != want {
			return fmt.Sprintf("the sites are %q, not %q", got, want)
		}
		return ""
	})
}

func TestACentreFollowsASitesUplink(t *testing.T) {
	t.Parallel()
	c, command := newCentre(t, defaultLimits), binary(t)
	up, down := newWAN(t, c.addr), newWAN(t, c.addr)
	plant := start(t, linkedTo("5", up.addr))
	hub := plant.Connect("hub")
	bindMany(t, hub, "pump-", 30, 0)
	plant.api().sending(`{"name":"Feed","labels":{"line":"north"}}`).with("Content-Type", "application/json").expect(200, "PUT /api/v1/roster/pump-0")
	centre := start(t, attachedTo("5", "sites", down.addr), alertingAtOnce)
	awaitSites(centre.api(), "plant online 31/31")
	mqtttest.Equal(t, "the devices with both labels", centre.api().listed("label=site=plant&label=line=north"), "plant/pump-0")

	up.cut()
	centre.awaitIncidents("site plant 31")
	out, err := exec.Command(command, "sites", "--url", "http://"+centre.gw.HTTPAddr().String()).CombinedOutput()
	if !regexp.MustCompile(`\nplant +offline, connection_lost +\S+ \S+ +31 +0 +0 +31 +pi\n`).Match(out) {
		t.Errorf("rollcall sites gave %v, and printed:\n%s", err, out)
	}
	hub.Unbind("pump-1")
	up.mend()
	centre.awaitIncidents("device plant/pump-1 1")

	// The centre misses the deletion itself.
	down.cut()
	awaitSites(centre.api(), "plant unknown 0/31")
	noError(t, plant.gw.Forget("pump-1"))
	awaitSlowly(t, mqtttest.Patience, func() string { return recordsDiffer(c.records("plant"), plant.records()) })
	down.mend()
	awaitSites(centre.api(), "plant online 30/30")
	centre.awaitIncidents("")

	wiped := newCentre(t, defaultLimits)
	up.leadTo(wiped.addr)
	down.leadTo(wiped.addr)
	c.kill()
	hub.Unbind("pump-2")
	awaitSites(centre.api(), "plant online 29/30")
}

func TestOnTheGatewaysOwnBrokerASiteSpeaksOnlyForItself(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	acme, err := gateway.NewLabels(map[string]string{"site": "plant"})
	noError(t, err)
	centre := start(t, func(cfg *gateway.Config) {
		cfg.Presence.Sources, cfg.Listeners[0].AllowAnonymous = []string{"sites"}, new(true)
		cfg.Auth.PasswordFile = mqtttest.WriteFile(t, filepath.Join(dir, "passwords"), mqtttest.PasswordLines("plant", "mine", "root", "acme"))
		cfg.Auth.ACLFile = mqtttest.WriteFile(t, filepath.Join(dir, "acl"), "topic read presence/#\npattern readwrite sites/%u/#\n")
		cfg.Auth.Users = []gateway.User{{Match: "root", Role: "admin"}, {Match: "acme", Role: "observer", Labels: acme}}
	})
	w := newWAN(t, centre.Addr)
	plant := start(t, linkedTo("5", w.addr), func(cfg *gateway.Config) {
		cfg.Uplink.ClientID, cfg.Uplink.Username, cfg.Uplink.Password = "plant", "plant", mqtttest.PasswordOf("plant")
	})
	plant.Connect("pump")
	centre.live.Await("plant/pump", online(""))

	mine := centre.ConnectWith(mqtttest.As("mine"))
	mine.ExpectMayNotPublish("sites/plant/status")
	mine.Retain("sites/mine/status", `{"storeId":"M","online":true,"caughtUp":true}`)
	mine.Retain("sites/mine/presence/pump", `{"device":"plant/pump","isReporting":false,"reason":"silent","seq":99,"labels":{"site":"plant"}}`)
	awaitSites(centre.api().as("root"), "mine online 0/1, plant online 1/1")
	awaitSites(centre.api().as("acme"), "plant online 1/1")
	mqtttest.Equal(t, "the customer's devices", centre.api().as("acme").listed(""), "plant/pump")

	// The retained statuses still say online, but no site has connected yet.
	centre.stop()
	centre.start()
	awaitSites(centre.api().as("root"), "mine offline 0/1, plant offline 0/1")
	centre.live.Await("plant/pump", offline(wire.SiteLost, ""))
	w.leadTo(centre.Addr)
	awaitSites(centre.api().as("root"), "mine offline 0/1, plant online 1/1")
}

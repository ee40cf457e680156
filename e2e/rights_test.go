//go:build unix

package e2e

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
)

var (
	rightsSeed  = flag.Uint64("rights.seed", 1, "the first seed of the comparison with Mosquitto's rights")
	rightsSeeds = flag.Uint64("rights.seeds", 5, "how many seeds that comparison tries")
)

const (
	// scriptPayloadPrefix tells a script's messages from those of the brokers themselves.
	scriptPayloadPrefix = "step "
	// scriptMarkerRoot is open to every client, and hidden from its wildcards.
	scriptMarkerRoot = "$marker/"
)

// TestRightsAreMosquittos plays random scripts against Mosquitto and against the gateway. After
// each step both must have given the same answer, and sent each client the same messages.
func TestRightsAreMosquittos(t *testing.T) {
	t.Parallel()
	skipIfShort(t, "runs another program")
	mosquittoProgram(t)
	seen := map[string]int{}
	for seed := *rightsSeed; seed < *rightsSeed+*rightsSeeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { compareRights(t, newRightsScript(seed, 150), seen) })
	}
	t.Logf("both brokers agreed on: %v", seen)
	for _, kind := range []string{"live", "retained", "queued", "will", "refused publish"} {
		if seen[kind] == 0 && *rightsSeeds >= 5 {
			t.Errorf("no script had a case of the kind %q", kind)
		}
	}
}

// compareRights adds to seen what the script has covered.
func compareRights(t *testing.T, script rightsScript, seen map[string]int) {
	dir := t.TempDir()
	passwordFile, aclFile := "", ""
	if script.passwords {
		passwordFile = mqtttest.WriteFile(t, filepath.Join(dir, "passwords"), mqtttest.PasswordLines(scriptAccounts()...))
	}
	if script.acl != "" {
		aclFile = mqtttest.WriteFile(t, filepath.Join(dir, "acl"), script.acl)
	}
	theirs, ours := runMosquitto(t, script.anonymous, passwordFile, aclFile), runGateway(t, script.anonymous, passwordFile, aclFile)
	ours.seen = seen
	history := fmt.Sprintf("passwords: %v, anonymous: %v, ACL file:\n%s\n", script.passwords, script.anonymous, script.acl)
	for i, step := range script.steps {
		history += fmt.Sprintf("%d: %s\n", i, step.name)
		if want, got := step.do(theirs), step.do(ours); got != want {
			t.Fatalf("%s\nMosquitto: %s\nrollcall:  %s", history, want, got)
		}
		seen["step"]++
	}
}

func runMosquitto(t *testing.T, anonymous bool, passwordFile, aclFile string) *scriptRun {
	// Started by root, it would change to a user that cannot read the test's files.
	settings := fmt.Sprintf("user root\nset_tcp_nodelay true\nmax_inflight_messages 0\nsys_interval 0\nallow_anonymous %v\n", anonymous)
	for key, file := range map[string]string{"password_file": passwordFile, "acl_file": aclFile} {
		if file != "" {
			settings += key + " " + file + "\n"
		}
	}
	for range 5 {
		port := unusedPort(t)
		conf := mqtttest.WriteFile(t, filepath.Join(t.TempDir(), "mosquitto.conf"), fmt.Sprintf("%slistener %d 127.0.0.1\n", settings, port))
		p := spawn(t, exec.Command(mosquittoProgram(t), "-c", conf))
		if !p.started(" running") {
			continue
		}
		r := newScriptRun(t, fmt.Sprint("127.0.0.1:", port), aclFile)
		// Mosquitto has one thread. By the second answer it has dealt with all that came before the first.
		idle := mqtttest.Connect(t, r.address, mqtttest.AsClient("ann", "idle"))
		r.awaitConnections = func(int) { noError(t, errors.Join(idle.Ping(), idle.Ping())) }
		r.applyACL = func() {
			reloads := func() int { return strings.Count(p.stderr.String(), "Reloading config") }
			before := reloads()
			noError(t, p.cmd.Process.Signal(syscall.SIGHUP))
			mqtttest.Eventually(t, "Mosquitto to reload", func() bool { return reloads() > before })
		}
		return r
	}
	t.Fatal("Mosquitto does not start")
	return nil
}

func runGateway(t *testing.T, anonymous bool, passwordFile, aclFile string) *scriptRun {
	cfg := gateway.DefaultConfig()
	cfg.Listeners = []gateway.Listener{{Address: "127.0.0.1:0", AllowAnonymous: &anonymous}}
	cfg.HTTP.Address, cfg.Storage.Path, cfg.Storage.CommitInterval = "", filepath.Join(t.TempDir(), "presence.db"), 0
	cfg.Auth = gateway.AuthConfig{Rules: "mosquitto", PasswordFile: passwordFile, ACLFile: aclFile}
	if passwordFile != "" {
		// None of these may make a difference.
		cfg.Auth.Users = []gateway.User{
			{Match: "admin", Role: "admin"}, {Match: "viewer", Role: "observer"}, {Match: "bob", Role: "hub", Devices: []string{"*"}, Clients: []string{"c1"}},
		}
	}
	gw, err := gateway.Start(cfg, slog.New(slog.DiscardHandler))
	noError(t, err)
	t.Cleanup(func() { noError(t, gw.Close()) })
	r := newScriptRun(t, gw.Addrs()[0].String(), aclFile)
	r.awaitConnections = func(n int) {
		mqtttest.Eventually(t, fmt.Sprint(n, " connections"), func() bool { return gw.Stats().Broker.Connections == n })
	}
	r.applyACL = func() { noError(t, gw.Reload(cfg)) }
	return r
}

// A scriptRun plays a script's steps against one broker.
type scriptRun struct {
	t                *testing.T
	address, aclFile string
	// awaitConnections returns once the broker has seen the end of all but so many connections.
	awaitConnections func(int)
	applyACL         func()

	clients map[string]scriptClient
	// connects counts the connections so far, so that each has a marker topic of its own.
	connects int
	seen     map[string]int
}

type scriptClient struct {
	*mqtttest.Client
	marker string
}

func newScriptRun(t *testing.T, address, aclFile string) *scriptRun {
	return &scriptRun{t: t, address: address, aclFile: aclFile, clients: map[string]scriptClient{}, seen: map[string]int{}}
}

func (r *scriptRun) connect(o mqtttest.Options) string {
	c, err := mqtttest.Dial(r.t, r.address, o)
	if refusal, ok := errors.AsType[*mqtttest.RefusedError](err); ok {
		r.seen["refused connect"]++
		// The script takes a connection that has this id to be gone.
		return fmt.Sprintf("CONNACK %#x; ", refusal.Code) + r.leave(o.ID, true)
	}
	noError(r.t, err)
	if old, ok := r.clients[o.ID]; ok {
		r.seen["takeover"]++
		old.WaitClosed()
	}
	r.connects++
	r.clients[o.ID] = scriptClient{c, fmt.Sprint(scriptMarkerRoot, r.connects)}
	c.SubscribeTo(r.clients[o.ID].marker)
	return fmt.Sprintf("session present: %v; ", c.Connack.SessionPresent) + r.deliveries("queued")
}

func (r *scriptRun) leave(id string, orderly bool) string {
	c, ok := r.clients[id]
	switch {
	case !ok:
		return ""
	case orderly:
		c.Disconnect()
	default:
		c.Close()
	}
	delete(r.clients, id)
	r.awaitConnections(len(r.clients))
	return r.deliveries("will")
}

func (r *scriptRun) subscribe(id string, sub mqtttest.Subscription) string {
	c, ok := r.clients[id]
	if !ok {
		return ""
	}
	return fmt.Sprintf("SUBACK %#x; ", c.Subscribe(sub)) + r.deliveries("retained")
}

func (r *scriptRun) publish(id string, m mqtttest.Message) string {
	c, ok := r.clients[id]
	if !ok {
		return ""
	}
	const noMatchingSubscribers = 0x10 // This is a success that a broker need not point out.
	code := c.Publish(m)
	switch code {
	case noMatchingSubscribers:
		code = 0
	case mqtttest.CodeNotAuthorized:
		r.seen["refused publish"]++
	}
	c.ExpectAlive() // At QoS 0 only this shows that the message has been read.
	return fmt.Sprintf("acknowledged with %#x; ", code) + r.deliveries("live")
}

func (r *scriptRun) reload(acl string) string {
	mqtttest.WriteFile(r.t, r.aclFile, acl)
	r.applyACL()
	r.seen["reload"]++
	return r.deliveries("live")
}

// deliveries lists the script's messages that the clients have been sent since the last step.
// It leaves out repeats, since a broker may send one copy for each filter that matches.
func (r *scriptRun) deliveries(kind string) string {
	got := map[string]bool{}
	for id, c := range r.clients {
		c.Tell(c.marker, "")
		for _, m := range c.Until(c.marker) {
			if strings.HasPrefix(m.Payload, scriptPayloadPrefix) {
				got[fmt.Sprintf("(%q gets %q on %q, retained: %v)", id, m.Payload, m.Topic, m.Retain)] = true
			}
		}
		c.ExpectAlive() // This ends the exchanges under way, so that none is repeated later.
	}
	r.seen[kind] += len(got)
	return strings.Join(slices.Sorted(maps.Keys(got)), " ")
}

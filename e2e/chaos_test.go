//go:build linux

package e2e

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/rollcall/internal/accounts"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

var (
	chaosSeed  = flag.Uint64("chaos.seed", 0, "what the chaos test does, though not how the gateway's threads interleave; 0 picks one")
	chaosKills = flag.Int("chaos.kills", 6, "how often the chaos test kills a gateway that is serving")
)

const (
	chaosWorkers   = 2
	chaosQueued    = 3
	chaosBlocked   = 6
	chaosPerDevice = 3
	chaosPeakMiB   = 96

	// chaosFlood is more changes than a subscriber may trail by and get each one.
	chaosFlood = 12_000

	chaosTables = `commit_interval = "2ms"
[pool]
min_workers = 1
max_workers = %d
max_queued = %d
max_blocked = %d
max_blocked_per_device = %d
retry_rejected_after = "20ms"
[auth]
password_file = "passwords"
[[auth.users]]
match = "root"
role = "admin"
[presence]
flap_count = 0
[[devices]]
match = "slow-*"
strategy = "http"
url = %q
timeout = "1h"
`
)

// A chaos is what lasts over the runs of the gateway.
type chaos struct {
	*plant
	rand          *rand.Rand // No draw may depend on what the gateway does.
	config, base  string     // These are the config file, and its text without chaosTables.
	hubs, devices []string
	keeper        *view // This is the view of a subscriber whose session outlives the kills.
	counts        map[string]int
}

// A chaosRun is one run of the gateway, from its start to its kill.
type chaosRun struct {
	*chaos
	daemon      daemon
	t           *testing.T
	service     *slowService
	clients     map[string]*mqtttest.Client
	subscribers []*chaosSubscriber // The first subscriber never stalls.
	tripwire    atomic.Bool        // While this is set, the next record to arrive kills the gateway.
}

type chaosSubscriber struct {
	*mqtttest.Client
	*view
	stalled bool
}

// TestChaos holds the real binary to the five promises, as [plant] checks them.
// It needs the cores: its narrow subscriber needs thousands of round trips in a row.
func TestChaos(t *testing.T) {
	needCores(t)
	seed := cmp.Or(*chaosSeed, rand.Uint64())
	t.Logf("seed %d: repeat with -run TestChaos -chaos.seed %[1]d -chaos.kills %d", seed, *chaosKills)
	c := &chaos{
		rand: rand.New(rand.NewPCG(seed, 0)), config: newConfig(t), keeper: newView("the resumed session"),
		hubs: names("hub-", 3), devices: append(names("fast-", 12), names("slow-", 6)...), counts: map[string]int{},
	}
	c.base = strings.Replace(fileText(t, c.config), "[[listeners]]\n", "[[listeners]]\nallow_anonymous = true\n", 1)
	c.plant = newPlant(slices.Concat(c.hubs, c.devices))
	// Devices log in, and hubs do not. The user "slow" has a hash that takes milliseconds.
	passwords := mqtttest.WriteFile(t, filepath.Join(filepath.Dir(c.config), "passwords"), mqtttest.PasswordLines(c.devices...)+mqtttest.PasswordLines("root"))
	_, err := accounts.SetPassword(passwords, "slow", []byte("unknown"))
	noError(t, err)
	for i := range *chaosKills + 1 {
		if !t.Run(fmt.Sprint("run ", i), func(t *testing.T) { c.play(t, i) }) {
			return
		}
	}
	t.Logf("%d binds, %d records, %d of them overloaded; %v", c.binds, len(c.payloads), c.overloaded, c.counts)
}

func (c *chaos) play(t *testing.T, round int) {
	r := c.start(t, round)
	defer r.check()
	if round == 0 {
		r.populate()
		r.jam()
		r.flood()
		r.awaitRecords()
	} else {
		r.takeStock()
	}
	for range 100 + c.rand.IntN(300) {
		r.step()
	}
	if round == *chaosKills {
		r.awaitRecords()
		return
	}
	r.daemon.expectPeakUnder(chaosPeakMiB)
	r.kill()
}

func (c *chaos) start(t *testing.T, round int) *chaosRun {
	r := &chaosRun{chaos: c, t: t, clients: map[string]*mqtttest.Client{}}
	if round > 0 && c.rand.IntN(3) == 0 {
		c.configure(t)
		p := spawnServe(t, c.config)
		time.Sleep(time.Duration(c.rand.IntN(30_000)) * time.Microsecond)
		p.kill()
		c.counts["kills around a start"]++
	}
	r.service = c.configure(t)
	r.daemon = serve(t, c.config)
	if log := r.daemon.stderr.String(); strings.Contains(log, "database was") {
		t.Fatal("Durable first: a kill has harmed the database")
	}
	everything := mqtttest.Subscription{Filter: "presence/#", QoS: 1}
	r.subscribe(newView("the live subscriber"), mqtttest.Options{}, everything)
	// With so small a window, a pause stalls it at once, whatever the socket holds.
	r.subscribe(newView("the narrow subscriber"), mqtttest.Options{ReceiveMaximum: 2}, everything)
	r.subscribe(newView("the subscriber with overlapping filters"), mqtttest.Options{Version: mqtttest.V311, Dial: dialSmallBuffer},
		mqtttest.Subscription{Filter: "presence/fast-0", QoS: 1}, mqtttest.Subscription{Filter: "presence/+"})
	session := mqtttest.Options{ID: "mosq-keeper", ReceiveMaximum: 8}.Resuming()
	if round == 0 {
		r.subscribe(c.keeper, session, everything)
	} else {
		r.subscribe(c.keeper, session)
	}
	return r
}

// configure gives the next process a service of its own, which the requests of
// one that was killed cannot confuse.
func (c *chaos) configure(t *testing.T) *slowService {
	v := &slowService{plant: c.plant, busy: map[string]bool{}, last: map[string]int{}}
	server := httptest.NewServer(v)
	t.Cleanup(server.Close)
	mqtttest.WriteFile(t, c.config, c.base+fmt.Sprintf(chaosTables, chaosWorkers, chaosQueued, chaosBlocked, chaosPerDevice, server.URL))
	return v
}

func (r *chaosRun) subscribe(v *view, o mqtttest.Options, subs ...mqtttest.Subscription) {
	o.OnMessage = func(m mqtttest.Message) {
		if r.tripwire.Load() {
			_ = r.daemon.cmd.Process.Kill() // The process may have exited already.
		}
		r.see(v, m)
	}
	s := &chaosSubscriber{Client: r.daemon.ConnectWith(o), view: v}
	if len(subs) > 0 {
		s.Subscribe(subs...)
	}
	r.subscribers = append(r.subscribers, s)
}

// check fails the test if a promise has been broken.
func (r *chaosRun) check() {
	r.mu.Lock()
	broken := r.broken
	r.broken = nil
	r.mu.Unlock()
	if len(broken) > 0 {
		r.t.Fatal(strings.Join(broken, "\n"))
	}
}

// await is [mqtttest.Eventually] for a condition that says what is missing. It
// is called with the plant's mu held.
func (r *chaosRun) await(promise string, missing func() string) {
	r.t.Helper()
	for deadline := time.Now().Add(mqtttest.Patience); ; time.Sleep(time.Millisecond) {
		r.check()
		r.mu.Lock()
		what := missing()
		r.mu.Unlock()
		if what == "" {
			return
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("%s: %s", promise, what)
		}
	}
}

// populate gives every device a record that no kill can take back.
func (r *chaosRun) populate() {
	for _, id := range slices.Concat(r.hubs, r.devices) {
		r.connect(id)
	}
	r.awaitRecords()
}

// takeStock reads what the gateway kept, and ends the leases that are in doubt.
func (r *chaosRun) takeStock() {
	live := r.subscribers[0].view
	r.await("Durable first", func() string {
		if len(live.records) < len(r.units) {
			return fmt.Sprintf("only %q have a record", slices.Sorted(maps.Keys(live.records)))
		}
		return ""
	})
	tool := r.daemon.Tool()
	for _, id := range r.restarted(live) {
		r.unbind("", id)
		tool.Unbind(id)
	}
	tool.Disconnect()
	if r.rand.IntN(2) == 0 {
		r.awaitRecords()
	}
}

func (r *chaosRun) pick(ids []string) string { return ids[r.rand.IntN(len(ids))] }

func (r *chaosRun) step() {
	hub, device := r.pick(r.hubs), r.pick(r.devices)
	anyone := r.pick([]string{hub, device, device})
	switch n := r.rand.IntN(1000); {
	case n < 300:
		r.client(hub).Bind(device, r.bind(hub, device, false))
	case n < 380:
		r.client(hub).Bind(device, r.bind(hub, device, true))
	case n < 560: // More often than not, this unbind is stale.
		c := r.client(hub)
		r.unbind(hub, device)
		c.Unbind(device)
	case n < 600:
		c := r.client(device)
		r.unbind(device, device)
		c.Unbind(device)
	case n < 615:
		r.loginStorm(device)
	case n < 780:
		r.connect(anyone)
	case n < 950:
		r.drop(anyone)
	case n < 985:
		s := r.subscribers[1+r.rand.IntN(len(r.subscribers)-1)]
		r.stall(s, !s.stalled)
	case n < 990:
		r.jam()
	case n < 999:
		r.awaitRecords()
	default:
		r.flood()
	}
	r.counts["steps"]++
	r.check()
}

func (r *chaosRun) client(id string) *mqtttest.Client {
	if _, ok := r.clients[id]; !ok {
		r.connect(id)
	}
	return r.clients[id]
}

// connect takes the client id over if it is in use. The old connection has a
// will that unbinds, and ends only after the new one has bound.
func (r *chaosRun) connect(id string) {
	old, takeover := r.clients[id]
	if takeover {
		r.hangUp(id)
		r.counts["takeovers"]++
	}
	c := r.daemon.ConnectWith(r.options(id))
	c.Bind(id, r.bind(id, id, false))
	r.clients[id] = c
	if takeover {
		old.Reset()
	}
}

func (r *chaosRun) options(id string) mqtttest.Options {
	o := mqtttest.Options{ID: id}
	if slices.Contains(r.devices, id) {
		o = mqtttest.As(id)
	}
	o.Version, o.Will = versions[r.rand.IntN(len(versions))], &mqtttest.Will{Topic: mqtttest.UnbindMessage(id).Topic}
	return o
}

// loginStorm has a device give up on a CONNECT that waits for its hash, and get in on a
// later try. The first CONNECT must not take the second's place when its turn comes.
func (r *chaosRun) loginStorm(id string) {
	r.client(id) // From now on, its password needs no hash when it comes from this host.
	r.counts["login storms"]++
	host := byte(2 + r.counts["login storms"]%250)
	send := func(o mqtttest.Options) *net.TCPConn {
		nc, err := dialFrom(host)(r.daemon.Addr)
		noError(r.t, err)
		r.t.Cleanup(func() { _ = nc.Close() })
		_, err = nc.Write(o.ConnectPacket())
		noError(r.t, errors.Join(err, nc.SetDeadline(time.Now().Add(mqtttest.Patience))))
		return nc.(*net.TCPConn)
	}
	for range 3 {
		send(mqtttest.Options{User: "slow", Password: []byte("wrong")})
	}
	// If the abandoned CONNECT does not have to wait, it rightly takes over and is then lost.
	r.hangUp(id, wire.ConnectionLost)
	abandoned := send(r.options(id))
	noError(r.t, abandoned.CloseWrite())
	r.connect(id)

	_, _ = io.Copy(io.Discard, abandoned) // The gateway may reset the socket as it closes it.
	if err := r.clients[id].Ping(); err != nil {
		r.t.Fatalf("Fenced: an abandoned CONNECT has ended the live connection of %s: %v", id, err)
	}
}

func (r *chaosRun) drop(id string) {
	c, ok := r.clients[id]
	if !ok {
		return
	}
	delete(r.clients, id)
	switch r.rand.IntN(4) {
	case 0:
		r.hangUp(id, wire.Disconnected)
		c.Disconnect()
	case 1:
		r.hangUp(id, wire.ConnectionLost)
		c.Close()
	default:
		r.hangUp(id, wire.ConnectionLost)
		c.Reset()
		r.counts["resets"]++
	}
}

func (r *chaosRun) stall(s *chaosSubscriber, stalled bool) {
	switch {
	case stalled && !s.stalled:
		s.Pause()
		r.counts["stalls"]++
	case !stalled && s.stalled:
		s.Resume()
	}
	s.stalled = stalled
}

// jam holds the strategy up until a device with too many events reads overloaded.
func (r *chaosRun) jam() {
	hub, id := r.pick(r.hubs), r.pick(r.devices[len(r.devices)-3:])
	c, first := r.client(hub), r.binds+1
	r.service.jam.Lock()
	defer r.service.jam.Unlock()
	for range 2 * (chaosPerDevice + 1) {
		c.Bind(id, r.bind(hub, id, false))
	}
	r.await("Bounded", func() string {
		if s := r.subscribers[0].records[id]; s.Reason != wire.Overloaded || s.n < first {
			return fmt.Sprintf("got %s, want it overloaded", s)
		}
		return ""
	})
	// An accepted task may become ready over the limit.
	if p := r.daemon.report().Pool; p.Workers > chaosWorkers || p.Blocked > chaosBlocked || p.Ready > chaosQueued+chaosBlocked+chaosWorkers {
		r.t.Fatalf("Bounded: the pool is at %+v", p)
	}
	r.counts["jams"]++
}

// flood leaves a stalled subscriber too far behind to be sent every change.
func (r *chaosRun) flood() {
	hub := r.pick(r.hubs)
	r.stall(r.subscribers[1], true)
	if err := r.client(hub).Pipeline(chaosFlood, func(int) mqtttest.Message {
		id := r.pick(r.devices)
		return mqtttest.BindMessage(id, r.bind(hub, id, false))
	}); err != nil {
		r.t.Fatal(err)
	}
	r.counts["floods"]++
}

// settle waits until overload has healed and every subscriber, a new one too,
// agrees with the model.
func (r *chaosRun) awaitRecords() {
	for _, s := range r.subscribers {
		r.stall(s, false)
	}
	mqtttest.Eventually(r.t, "the gateway to see every connection end, and its pool to empty", func() bool {
		s := r.daemon.report()
		return s.Broker.Connections == len(r.clients)+len(r.subscribers) && s.Pool.Running+s.Pool.Ready+s.Pool.Blocked == 0
	})
	r.subscribe(newView("a late subscriber"), mqtttest.Options{}, mqtttest.Subscription{Filter: "presence/#", QoS: 1})
	r.await("Complete, or Bounded if it is still overloaded", func() (difference string) {
		for _, s := range r.subscribers {
			difference = cmp.Or(difference, r.differenceLocked(s.view))
		}
		return difference
	})
	late := len(r.subscribers) - 1
	r.subscribers[late].Disconnect()
	r.subscribers = r.subscribers[:late]
	r.settled()
	r.counts["comparisons"]++
}

// kill strikes while binds are pouring in: at a random moment, or just as a
// record reaches a subscriber, which is when it is least likely to be on disk.
func (r *chaosRun) kill() {
	hub := r.pick(r.hubs)
	c, victims := r.client(hub), []string{r.devices[r.rand.IntN(6)], r.pick(r.devices), r.pick(r.devices)}
	delay, onSight := time.Duration(r.rand.IntN(10_000))*time.Microsecond, r.rand.IntN(2) == 0
	for _, id := range victims { // This keeps the model the same however many binds get through.
		c.Bind(id, r.bind(hub, id, false))
	}
	var load sync.WaitGroup
	load.Go(func() {
		for err := error(nil); err == nil; {
			err = c.Pipeline(len(victims), func(i int) mqtttest.Message { return mqtttest.BindMessage(victims[i], r.bind(hub, victims[i], false)) })
		}
	})
	time.Sleep(delay)
	if onSight {
		r.tripwire.Store(true)
		r.daemon.wait()
	}
	r.daemon.kill()
	load.Wait()
	if state := r.daemon.cmd.ProcessState; state.Exited() {
		r.t.Fatalf("the gateway ended by itself: %v", state)
	}
	for _, s := range r.subscribers {
		r.stall(s, false)
		s.WaitClosed()
	}
	r.killed()
	r.counts["kills"]++
}

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

const (
	atCentre     = "sites/plant/"
	centreStatus = atCentre + "status"
)

func eachProtocol(t *testing.T, test func(t *testing.T, protocol string)) {
	t.Parallel()
	for _, protocol := range []string{"5", "3.1.1"} {
		runParallel(t, protocol, func(t *testing.T) { test(t, protocol) })
	}
}

func linkedTo(protocol string, addrs ...string) func(*gateway.Config) {
	return func(cfg *gateway.Config) {
		cfg.Uplink.Site, cfg.Uplink.Protocol = "plant", protocol
		for _, addr := range addrs {
			cfg.Uplink.URL = append(cfg.Uplink.URL, "mqtt://"+addr)
		}
	}
}

func forwarding(filters ...string) func(*gateway.Config) {
	return func(cfg *gateway.Config) { cfg.Uplink.Forward = filters }
}

func receiving(filters ...string) func(*gateway.Config) {
	return func(cfg *gateway.Config) { cfg.Uplink.Receive = filters }
}

// uplinkTable is linkedTo for a config file.
func uplinkTable(protocol, addr string) string {
	return fmt.Sprintf("[uplink]\nurl = 'mqtt://%s'\nsite = 'plant'\nprotocol = %q\nforward = ['data/#']\n", addr, protocol)
}

func (s *site) link() report.Uplink { return *fetch[report.Status](s.api(), "status").Uplink }

func (s *site) awaitLink(what string, ok func(report.Uplink) bool) (u report.Uplink) {
	s.T.Helper()
	awaitSlowly(s.T, 2*mqtttest.Patience, func() string {
		u = s.link()
		if ok(u) {
			return ""
		}
		return fmt.Sprintf("want %s, but the uplink is %+v", what, u)
	})
	return u
}

func linkUp(u report.Uplink) bool   { return u.Connected }
func linkDown(u report.Uplink) bool { return !u.Connected && u.Error != "" }
func linkIdle(u report.Uplink) bool { return u.CaughtUp && u.Lag == 0 && u.SpoolMessages == 0 }

// awaitSlowly polls a costly check until it has no complaint.
func awaitSlowly(t *testing.T, patience time.Duration, complaint func() string) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		if text := complaint(); text == "" {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(text)
		}
	}
}

// bindMany binds or changes the devices <prefix>0 and so on.
func bindMany(t *testing.T, c *mqtttest.Client, prefix string, n, version int) {
	t.Helper()
	noError(t, c.Pipeline(n, func(i int) mqtttest.Message {
		return mqtttest.BindMessage(fmt.Sprint(prefix, i), mqtttest.Carrying(mqtttest.Numbered(version)))
	}))
}

// forgetMany returns once the deletions are stored.
func (s *site) forgetMany(holder *mqtttest.Client, prefix string, n int) {
	s.T.Helper()
	noError(s.T, holder.Pipeline(n, func(i int) mqtttest.Message { return mqtttest.UnbindMessage(fmt.Sprint(prefix, i)) }))
	s.awaitRecords()
	for i := range n {
		noError(s.T, s.gw.Forget(fmt.Sprint(prefix, i)))
		if i%5000 == 0 || i == n-1 {
			s.awaitRecords() // Otherwise the site's own subscriber falls too far behind.
		}
	}
}

// publishMany sends the numbers from first up to end.
func publishMany(t *testing.T, c *mqtttest.Client, topic string, first, end int) {
	t.Helper()
	noError(t, c.Pipeline(end-first, func(i int) mqtttest.Message {
		return mqtttest.Message{Topic: topic, Payload: fmt.Sprint(first + i), QoS: 1}
	}))
}

// expectInOrder reads the numbers from first up to end. It allows going back, as
// after a new connection, but no skipping.
func expectInOrder(t *testing.T, c *mqtttest.Client, first, end int) {
	t.Helper()
	for next, last := first, first-1; next < end; {
		var n int
		if _, err := fmt.Sscan(c.Next().Payload, &n); err != nil || n > next || n > last+1 {
			t.Fatalf("got message %d after %d; want at most %d", n, last, next)
		}
		next, last = max(next, n+1), n
	}
}

// records returns a site's records by device.
func (e endpoint) records() map[string]string {
	records := map[string]string{}
	for _, m := range e.retainedMessages("presence/#") {
		id, _ := wire.PresenceID(m.Topic)
		records[id] = m.Payload
	}
	return records
}

// records returns the centre's records of a site by device.
func (c centre) records(site string) map[string]string {
	prefix, records := "sites/"+site+"/presence/", map[string]string{}
	for topic, payload := range c.holds(prefix + "+") {
		id, err := url.PathUnescape(strings.TrimPrefix(topic, prefix))
		noError(c.t, err)
		records[id] = payload
	}
	return records
}

// recordsOf is records for a centre that would cut the replay of a wildcard short. It asks for
// the devices of a site by name.
func (c centre) recordsOf(site map[string]string) map[string]string {
	conn, records := c.connect(), map[string]string{}
	defer conn.Close()
	for ids := range slices.Chunk(slices.Collect(maps.Keys(site)), 500) {
		var subs []mqtttest.Subscription
		for _, id := range ids {
			subs = append(subs, mqtttest.Subscription{Filter: atCentre + "presence/" + id})
		}
		conn.Subscribe(subs...)
		noError(c.t, conn.Ping())
		for _, m := range conn.Drain() {
			records[path.Base(m.Topic)] = m.Payload
		}
	}
	return records
}

func recordsDiffer(centre, site map[string]string) string {
	for id, want := range site {
		if centre[id] != want {
			return fmt.Sprintf("of %d records the centre has %d; for %q it has %q, not %q", len(site), len(centre), id, centre[id], want)
		}
	}
	if !maps.Equal(centre, site) {
		return fmt.Sprintf("the centre has %d records, but the site %d", len(centre), len(site))
	}
	return ""
}

// awaitEqual waits until the centre has the site's records and no others, and is told so.
func (c centre) awaitEqual(e endpoint) {
	c.t.Helper()
	awaitSlowly(c.t, 3*mqtttest.Patience, func() string {
		if status := c.status(); !status.Online || !status.CaughtUp {
			return fmt.Sprintf("the status is %+v", status)
		}
		return recordsDiffer(c.records("plant"), e.records())
	})
}

// expectEqual is awaitEqual for a site in this process.
func (c centre) expectEqual(s *site) {
	c.t.Helper()
	s.awaitRecords()
	s.awaitLink("nothing pending", linkIdle)
	c.awaitEqual(s.endpoint)
}

type siteStatus struct {
	StoreID, Reason  string
	Online, CaughtUp bool
	Seq              uint64
	Devices          int
}

func (c centre) status() (s siteStatus) {
	c.t.Helper()
	if payload := c.holds(centreStatus)[centreStatus]; payload != "" {
		noError(c.t, json.Unmarshal([]byte(payload), &s))
	}
	return s
}

func (c centre) awaitStatus(what string, ok func(siteStatus) bool) (s siteStatus) {
	c.t.Helper()
	awaitSlowly(c.t, mqtttest.Patience, func() string {
		s = c.status()
		if ok(s) {
			return ""
		}
		return fmt.Sprintf("want %s, but the status is %+v", what, s)
	})
	return s
}

// watchOrder fails the test if the centre passes on a device's older record
// after a newer one.
func (c centre) watchOrder() {
	c.t.Helper()
	latest := map[string]uint64{}
	mqtttest.Connect(c.t, c.addr, mqtttest.Options{Version: mqtttest.V311, OnMessage: func(m mqtttest.Message) {
		if seq := mqtttest.Seq(m.Payload); seq > 0 && seq < latest[m.Topic] {
			c.t.Errorf("%s went back from seq %d to %d", m.Topic, latest[m.Topic], seq)
		} else if seq > 0 {
			latest[m.Topic] = seq
		}
	}}).Subscribe(mqtttest.Subscription{Filter: atCentre + "presence/+"})
}

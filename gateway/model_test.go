package gateway

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/wire"
)

// The model is the binding rules said plainly: no pool, no timers, no disk.
type model struct {
	now     time.Duration
	owners  map[string]*modelConn
	devices map[string]*modelDevice
}

type modelConn struct {
	broker.Peer
	id string
}

func (c *modelConn) tool() bool { return strings.HasPrefix(c.id, "mosq-") }

type modelDevice struct {
	direct, holder *modelConn
	lessee         string // a client id; empty without a lease
	ttl, heard     time.Duration
	via            string
	attributes     wire.Attributes
	loss           wire.Reason
}

func (d *modelDevice) explicit() bool { return d.holder != nil || d.lessee != "" }
func (d *modelDevice) bound() bool    { return d.direct != nil || d.explicit() }

func (m *model) bind(c *modelConn, id string, ttl time.Duration) *modelDevice {
	if m.devices[id] == nil {
		m.devices[id] = &modelDevice{}
	}
	d, via := m.devices[id], c.id
	if c.tool() || c.id == id {
		via = ""
	}
	switch d.heard = m.now; {
	case ttl > 0:
		d.holder, d.lessee, d.ttl, d.via = nil, c.id, ttl, via
	case c.id == id:
		d.direct = c
	default:
		d.holder, d.lessee, d.via = c, "", via
	}
	return d
}

func (m *model) unbind(c *modelConn, id string) {
	d := m.devices[id]
	if d == nil || !d.bound() {
		return
	}
	if d.loss = wire.Unbound; d.direct == c {
		d.direct = nil
	}
	if d.holder == c || d.lessee == c.id || c.tool() {
		d.holder, d.lessee = nil, ""
	}
}

func (m *model) hear(id string) {
	if d := m.devices[id]; d != nil {
		d.heard = m.now
	}
}

func (m *model) end(c *modelConn, reason wire.Reason) {
	for _, d := range m.devices {
		if d.direct == c {
			d.direct, d.loss = nil, reason
		}
		if d.holder == c {
			if d.holder, d.loss = nil, wire.HubLost; c.tool() && reason == wire.Disconnected {
				d.lessee, d.ttl, d.heard = c.id, DefaultConfig().Presence.DefaultTTL, m.now
			}
		}
	}
}

func (m *model) check(r *rig, id string) {
	got, exists := r.record(id)
	d := m.devices[id]
	if exists != (d != nil) {
		r.t.Fatalf("%s: record %+v, model %+v", id, got, d)
	}
	if d == nil {
		return
	}
	if d.lessee != "" && m.now >= d.heard+d.ttl {
		d.lessee, d.loss = "", wire.LeaseExpired
	}
	if d.direct != nil && !d.explicit() {
		d.via = ""
	}
	want := got // flapping has tests of its own
	want.IsBound, want.IsReporting, want.Reason, want.Via, want.Attributes = d.bound(), d.bound(), d.loss, d.via, d.attributes
	if d.bound() {
		want.Reason = wire.Bound
	}
	if got != want {
		r.t.Fatalf("got  %s\nwant %s", got.AppendJSON(nil), want.AppendJSON(nil))
	}
}

func TestBindingsAgreeWithAModel(t *testing.T) {
	t.Parallel()
	ids := []string{"a", "b/1", "hub-1", "hub-2"}
	causes := map[wire.Reason]broker.Cause{
		wire.Disconnected: broker.Disconnected, wire.ConnectionLost: broker.Lost,
		wire.KeepaliveTimeout: broker.TimedOut, wire.Kicked: broker.Kicked,
	}
	rapid.Check(t, func(rt *rapid.T) {
		dir := t.TempDir()
		rapid.SyncTest(rt, func(t *rapid.T) {
			r := newRig(t, dir)
			defer r.stop()
			m := &model{owners: map[string]*modelConn{}, devices: map[string]*modelDevice{}}
			var conns []*modelConn // also those that were taken over, which may still be sending
			device := rapid.SampledFrom(ids[:3])
			pick := func(t *rapid.T) *modelConn {
				if len(conns) == 0 {
					t.Skip("nobody is connected")
				}
				return conns[rapid.IntRange(0, len(conns)-1).Draw(t, "conn")]
			}
			// send reports whether the message counts.
			send := func(c *modelConn, id, rest, payload string) bool {
				err := c.Publish(&broker.Message{Topic: wire.DeviceTopic(id, rest), Payload: []byte(payload)})
				if m.owners[c.id] == c {
					r.must(err)
				}
				return m.owners[c.id] == c
			}
			t.Repeat(map[string]func(*rapid.T){
				"connect": func(t *rapid.T) {
					c := &modelConn{id: rapid.SampledFrom(append(ids, "mosq-1")).Draw(t, "id")}
					if c.Peer = r.connect(c.id); !c.tool() {
						m.bind(c, c.id, 0)
					}
					if old := m.owners[c.id]; old != nil {
						m.end(old, wire.Kicked)
					}
					m.owners[c.id], conns = c, append(conns, c)
				},
				"end": func(t *rapid.T) {
					c, reason := pick(t), wire.Reason(rapid.IntRange(int(wire.Disconnected), int(wire.Kicked)).Draw(t, "reason"))
					if c.Detach(causes[reason]); m.owners[c.id] == c {
						m.end(c, reason)
						delete(m.owners, c.id)
					}
					conns = slices.DeleteFunc(conns, func(other *modelConn) bool { return other == c })
				},
				"bind": func(t *rapid.T) {
					c, id := pick(t), device.Draw(t, "device")
					ttl := rapid.SampledFrom([]string{"null", "null", "60", "600"}).Draw(t, "ttl")
					attributes := rapid.SampledFrom([]string{"null", "{}", `{"v":1}`}).Draw(t, "attributes")
					if send(c, id, "bind", fmt.Sprintf(`{"ttl":%s,"attributes":%s}`, ttl, attributes)) {
						lease, _ := time.ParseDuration(ttl + "s")
						if d := m.bind(c, id, lease); attributes != "null" {
							d.attributes = wire.Attributes(strings.TrimPrefix(attributes, "{}"))
						}
						m.hear(c.id)
					}
				},
				"unbind": func(t *rapid.T) {
					if c, id := pick(t), device.Draw(t, "device"); send(c, id, "unbind", "") {
						m.unbind(c, id)
					}
				},
				"telemetry": func(t *rapid.T) {
					if c, id := pick(t), device.Draw(t, "device"); send(c, id, "temperature", "20") {
						if m.hear(c.id); m.devices[id] != nil && m.devices[id].lessee == c.id {
							m.hear(id)
						}
					}
				},
				"forget": func(t *rapid.T) {
					id := device.Draw(t, "device")
					var want error
					if d := m.devices[id]; d == nil {
						want = ErrUnknownDevice
					} else if d.bound() {
						want = ErrBound
					} else {
						delete(m.devices, id)
					}
					if err := r.fleet.forget(id); !errors.Is(err, want) {
						t.Fatalf("forget: %v, want %v", err, want)
					}
				},
				"wait": func(t *rapid.T) {
					d := time.Duration(rapid.SampledFrom([]int{1, 30, 59, 300}).Draw(t, "seconds")) * time.Second
					time.Sleep(d)
					m.now += d
				},
				"restart": func(t *rapid.T) {
					if rapid.IntRange(0, 3).Draw(t, "rarely") != 3 {
						t.Skip()
					}
					r.restart(time.Hour)
					for _, d := range m.devices {
						if d.bound() {
							d.direct, d.holder, d.loss = nil, nil, wire.Shutdown
						}
					}
					conns, m.owners = nil, map[string]*modelConn{}
				},
				"": func(*rapid.T) {
					for _, id := range ids {
						m.check(r, id)
					}
				},
			})
		})
	})
}

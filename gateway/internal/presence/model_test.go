package presence

import (
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"example.com/rollcall/internal/wire"
	"example.com/rollcall/ordering"
)

// A model is the binding rules said plainly, with no pool, timers or store.
type model struct {
	now     time.Duration
	devices map[string]*modelDevice
}

type modelDevice struct {
	direct, holder *Link
	// lessee is the id of the peer that has the lease, or empty if there is none.
	lessee     string
	ttl, heard time.Duration
	via        string
	attributes wire.Attributes
	loss       wire.Reason
}

func (d *modelDevice) explicit() bool { return d.holder != nil || d.lessee != "" }
func (d *modelDevice) bound() bool    { return d.direct != nil || d.explicit() }

func (d *modelDevice) status() Status {
	if d.bound() {
		return with(online(d.via), d.attributes)
	}
	return with(offline(d.loss, d.via), d.attributes)
}

// fits reports whether a device may be given attributes under a limit on them all.
func (m *model) fits(id string, attributes wire.Attributes, limit int) bool {
	before, after := 0, len(attributes)
	for other, d := range m.devices {
		before += len(d.attributes)
		if other != id {
			after += len(d.attributes)
		}
	}
	return after <= max(before, limit)
}

func (m *model) bind(l *Link, id string, b wire.Bind) {
	if m.devices[id] == nil {
		m.devices[id] = &modelDevice{}
	}
	d, via := m.devices[id], l.peer.ID
	if l.peer.Tool || l.peer.ID == id {
		via = ""
	}
	if b.SetAttributes {
		d.attributes = b.Attributes
	}
	d.heard = m.now
	switch {
	case b.TTL > 0:
		d.holder, d.lessee, d.ttl, d.via = nil, l.peer.ID, b.TTL, via
	case l.peer.ID == id:
		d.direct = l
	default:
		d.holder, d.lessee, d.via = l, "", via
	}
}

func (m *model) unbind(l *Link, id string) {
	d := m.devices[id]
	if d == nil || !d.bound() {
		return
	}
	d.loss = wire.Unbound
	if d.direct == l {
		d.direct = nil
	}
	if d.holder == l || d.lessee == l.peer.ID || l.peer.Tool {
		d.holder, d.lessee = nil, ""
	}
}

func (m *model) hear(id string) {
	if d := m.devices[id]; d != nil {
		d.heard = m.now
	}
}

func (m *model) end(l *Link, reason wire.Reason, defaultTTL time.Duration) {
	for _, d := range m.devices {
		if d.direct == l {
			d.direct, d.loss = nil, reason
		}
		if d.holder != l {
			continue
		}
		d.holder, d.loss = nil, wire.HubLost
		if l.peer.Tool && reason == wire.Disconnected {
			d.lessee, d.ttl, d.heard = l.peer.ID, defaultTTL, m.now
		}
	}
}

// advance lets time pass, which may be none, and draws the conclusions of a step.
func (m *model) advance(by time.Duration) {
	m.now += by
	for _, d := range m.devices {
		if d.lessee != "" && m.now >= d.heard+d.ttl {
			d.lessee, d.loss = "", wire.LeaseExpired
		}
		if d.direct != nil && !d.explicit() {
			d.via = ""
		}
	}
}

// A walk takes a rig and a model through the same random steps.
type walk struct {
	*rig
	model *model
	// device draws the id of a device to bind.
	device *rapid.Generator[string]
	// senders also holds the links that were taken over, whose peers may not know yet.
	senders []*Link
}

func newWalk(t *rapid.T, devices []string, options ...option) *walk {
	return &walk{rig: newRig(t, options...), model: &model{devices: map[string]*modelDevice{}}, device: rapid.SampledFrom(devices)}
}

// steps returns what links, operators and time do.
func (w *walk) steps() map[string]func(*rapid.T) {
	return map[string]func(*rapid.T){
		"connect": w.connectPeer, "end": w.endLink, "bind": w.bindDevice, "unbind": w.unbindDevice,
		"hear": w.hearDevice, "forget": w.forgetDevice,
		"wait": func(t *rapid.T) {
			w.wait(time.Duration(rapid.SampledFrom([]int{1, 30, 59, 300}).Draw(t, "seconds")) * time.Second)
		},
	}
}

// sender draws a link, and reports whether what it says still counts.
func (w *walk) sender(t *rapid.T) (_ *Link, current bool) {
	if len(w.senders) == 0 {
		t.Skip("nobody is connected")
	}
	l := w.senders[rapid.IntRange(0, len(w.senders)-1).Draw(t, "link")]
	return l, w.links[l.peer.ID] == l
}

func (w *walk) connectPeer(t *rapid.T) {
	id := rapid.OneOf(w.device, rapid.SampledFrom([]string{"hub-1", "hub-2", "tool"})).Draw(t, "peer")
	old := w.links[id]
	l := w.attach(Peer{ID: id, Tool: id == "tool"})
	if !l.peer.Tool {
		w.model.bind(l, id, wire.Bind{})
	}
	if old != nil {
		w.model.end(old, wire.Kicked, w.cfg.DefaultTTL)
	}
	w.senders = append(w.senders, l)
}

func (w *walk) endLink(t *rapid.T) {
	l, current := w.sender(t)
	reason := rapid.SampledFrom([]wire.Reason{wire.Disconnected, wire.ConnectionLost, wire.KeepaliveTimeout, wire.Kicked}).Draw(t, "reason")
	l.End(reason)
	if current {
		w.model.end(l, reason, w.cfg.DefaultTTL)
		delete(w.links, l.peer.ID)
	}
	w.senders = slices.DeleteFunc(w.senders, func(other *Link) bool { return other == l })
}

func (w *walk) bindDevice(t *rapid.T) {
	l, current := w.sender(t)
	id := w.device.Draw(t, "device")
	b := wire.Bind{TTL: rapid.SampledFrom([]time.Duration{0, 0, time.Minute, 10 * time.Minute}).Draw(t, "ttl")}
	if rapid.Bool().Draw(t, "sets attributes") {
		b.Attributes = rapid.SampledFrom([]wire.Attributes{sized(1, 20), sized(2, 20), numbered(1), ""}).Draw(t, "attributes")
		b.SetAttributes = true
	}
	switch err := l.Bind(id, b); {
	case !current:
		w.expectError(err, ErrLinkEnded)
	case !w.model.fits(id, b.Attributes, w.cfg.MaxAttributeBytes):
		w.expectLimit(err, LimitError{SettingMaxAttributeBytes, w.cfg.MaxAttributeBytes})
	default:
		w.must(err)
		w.model.bind(l, id, b)
		w.model.hear(l.peer.ID)
	}
}

func (w *walk) unbindDevice(t *rapid.T) {
	l, current := w.sender(t)
	id := w.device.Draw(t, "device")
	if !current {
		w.expectError(l.Unbind(id), ErrLinkEnded)
		return
	}
	w.unbind(l, id)
	w.model.unbind(l, id)
}

func (w *walk) hearDevice(t *rapid.T) {
	l, current := w.sender(t)
	id := w.device.Draw(t, "device")
	l.Heard(id)
	if !current {
		return
	}
	w.model.hear(l.peer.ID)
	if d := w.model.devices[id]; d != nil && d.lessee == l.peer.ID {
		w.model.hear(id)
	}
}

func (w *walk) forgetDevice(t *rapid.T) {
	id := w.device.Draw(t, "device")
	details, _ := w.engine.Inspect(id)
	switch d, err := w.model.devices[id], w.engine.Forget(id); {
	case d == nil:
		w.expectError(err, ErrUnknownDevice)
	case d.bound():
		w.expectError(err, ErrBound)
	default:
		w.must(err)
		equal(w.rig, "flags of a forgotten device", details.Handle.device.flags.Load()&^flagTimed, flagForgotten)
		delete(w.model.devices, id)
	}
}

func (w *walk) wait(d time.Duration) {
	time.Sleep(d)
	w.model.advance(d)
}

func (w *walk) restartRarely(t *rapid.T) {
	if rapid.IntRange(0, 3).Draw(t, "rarely") != 3 {
		t.Skip()
	}
	w.restart()
	for _, d := range w.model.devices {
		if d.bound() {
			d.direct, d.holder, d.loss = nil, nil, wire.Shutdown
		}
	}
	w.senders = nil
}

// checkBindings compares the model with the engine's devices, which never trail it.
func (w *walk) checkBindings() {
	w.model.advance(0)
	w.settle()
	equal(w.rig, "devices", w.engine.Stats().Devices, len(w.model.devices))
	for id, d := range w.model.devices {
		details, _ := w.engine.Inspect(id)
		details.Status.Flapping = false // Flapping has tests of its own.
		equal(w.rig, "status of "+id, details.Status, d.status())
	}
}

// checkRecords also compares the model with the records.
func (w *walk) checkRecords() {
	w.checkBindings()
	w.expectDevices(slices.Collect(maps.Keys(w.model.devices))...)
	for id := range w.model.devices {
		details, _ := w.engine.Inspect(id)
		w.expectNow(id, details.Status)
	}
}

func TestBindingsAgreeWithAModel(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			w := newWalk(t, []string{"a", "b/1", "hub-1"}, withFlapping(5))
			defer w.stop()
			steps := w.steps()
			steps["restart"] = w.restartRarely
			steps[""] = func(*rapid.T) { w.checkRecords() }
			t.Repeat(steps)
		})
	})
}

// withTinyLimits draws limits that a few events reach. Retries may be off.
func withTinyLimits(t *rapid.T) option {
	return func(cfg *Config) {
		cfg.Pool = ordering.Config{
			MinWorkers: 1, MaxWorkers: rapid.IntRange(1, 3).Draw(t, "MaxWorkers"), IdleTimeout: time.Minute,
			MaxQueued:        rapid.IntRange(1, 3).Draw(t, "MaxQueued"),
			MaxBlocked:       rapid.SampledFrom([]int{100, 1, 3}).Draw(t, "MaxBlocked"),
			MaxBlockedPerKey: rapid.SampledFrom([]int{1, 2, 0}).Draw(t, "MaxBlockedPerKey"),
		}
		cfg.MaxAttributeBytes = rapid.SampledFrom([]int{1000, 10, 30}).Draw(t, "MaxAttributeBytes")
		cfg.RetryRejectedAfter = rapid.SampledFrom([]time.Duration{time.Second, time.Second, 0}).Draw(t, "RetryRejectedAfter")
	}
}

func TestEveryOverloadEndsInAgreementWithTheModel(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			devices := []string{"pump-1", "pump-2", "valve"}
			w := newWalk(t, devices[:rapid.IntRange(1, len(devices)).Draw(t, "devices")], withService, withFlapping(5), withTinyLimits(t))
			defer w.stop()
			steps := w.steps()
			steps["reload"] = func(t *rapid.T) { w.reload(withTinyLimits(t)) }
			steps["answer"] = func(t *rapid.T) {
				if w.service.waiting() == 0 {
					t.Skip("nothing has been asked")
				}
				q := w.service.takeOldest()
				q.answer <- rapid.SampledFrom([]answer{says(q.Status.Bound), fails(errService)}).Draw(t, "answer")
			}
			steps[""] = func(*rapid.T) { w.checkBindings() }

			for range 3 {
				w.service.stall()
				t.Repeat(steps)

				w.service.release()
				if w.cfg.RetryRejectedAfter == 0 {
					w.reload(withRetries)
				}
				w.wait(2 * lastRetry)
				w.checkRecords()
				stats := w.engine.Stats()
				equal(w.rig, "rejecting", stats.Rejecting, false)
				equal(w.rig, "bytes in the pool", w.engine.evaluator.queuedBytes, 0)
			}
		})
	})
}

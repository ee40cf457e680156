// Package statustopics keeps firmware's retained status topics in step with the
// records, so that programs which read those topics become right.
//
// # Guarantees
//
//   - A topic that says online of a device that is not reporting gets its source's
//     word for offline, also if the device has been forgotten since.
//   - A word for online is only ever written back as the firmware last said it.
//   - Nothing is written while a newer record of the device is on its way.
package statustopics

import (
	"iter"
	"log/slog"
	"sync"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/gateway/internal/sources"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wakeup"
	"example.com/rollcall/internal/wire"
)

// A Broker holds the retained messages, as a [broker.Broker] does.
type Broker interface {
	Retained() iter.Seq[*broker.Message]
	Amend(topic string, change func(payload []byte) []byte) error
}

// Statuses is what firmware has said on its status topics.
type Statuses interface {
	// Topic returns a device's status topic, or "".
	Topic(id string) string

	// Lookup returns the firmware's last word on a topic, if that was one for online,
	// and whether the device is present now, whatever its record says.
	Lookup(id, topic string) (online string, present bool)

	// Prune drops what is kept of a device if it is forgotten, and PruneAll of all such.
	Prune(id string)
	PruneAll()
}

// Config is what a [Corrector] works with.
type Config struct {
	Records  *records.Table
	Sources  *sources.Set
	Statuses Statuses
	Log      *slog.Logger
}

// A Corrector rewrites the status topics that disagree with the records.
type Corrector struct {
	cfg Config

	// broker and subscription are set by Start.
	broker       Broker
	subscription *records.Subscription

	published wakeup.Signal
	closing   chan struct{}
	wg        sync.WaitGroup

	mu sync.Mutex
	// unchecked holds the devices whose status topic has been written since it was
	// last checked. Only devices that Statuses knows are among them.
	unchecked map[string]struct{}
}

// New returns a corrector that can observe messages, but writes nothing until Start.
func New(cfg Config) *Corrector {
	return &Corrector{cfg: cfg, published: wakeup.New(), closing: make(chan struct{}), unchecked: map[string]struct{}{}}
}

// Start returns once what the last run left is corrected. Call Close afterwards.
func (c *Corrector) Start(b Broker) {
	c.broker = b
	c.subscription = c.cfg.Records.Subscribe(c)
	c.wg.Go(func() {
		for {
			select {
			case <-c.published:
				c.checkPublished()
			case <-c.closing:
				c.checkPublished()
				return
			}
		}
	})
}

// Close returns once the topics agree with all that is committed.
func (c *Corrector) Close() {
	close(c.closing)
	c.wg.Wait()
	c.subscription.Close()
}

// Observe is told of each message once the broker has stored it. A status is then
// checked, since its device may have come or gone after the engine heard of it.
func (c *Corrector) Observe(m *broker.Message) {
	signal := c.cfg.Sources.Read(m.Topic, m.Payload)
	if !signal.Status || c.cfg.Statuses.Topic(signal.ID) == "" {
		return
	}
	c.mu.Lock()
	c.unchecked[signal.ID] = struct{}{}
	c.mu.Unlock()
	c.published.Notify()
}

func (c *Corrector) checkPublished() {
	c.mu.Lock()
	ids := c.unchecked
	c.unchecked = map[string]struct{}{}
	c.mu.Unlock()
	for id := range ids {
		c.correct(id, c.cfg.Statuses.Topic(id))
	}
}

// Reconcile implements [records.Follower].
func (c *Corrector) Reconcile() {
	// Pruning comes first: the pass below needs nothing of a forgotten device, and
	// one that is forgotten during it is pruned when its deletion is applied.
	c.cfg.Statuses.PruneAll()
	for m := range c.broker.Retained() {
		if signal := c.cfg.Sources.Read(m.Topic, m.Payload); signal.Status {
			c.correct(signal.ID, m.Topic)
		}
	}
}

// Apply implements [records.Follower].
func (c *Corrector) Apply(change report.Change) {
	c.correct(change.Device, c.cfg.Statuses.Topic(change.Device))
	c.cfg.Statuses.Prune(change.Device)
}

func (c *Corrector) correct(id, topic string) {
	if topic == "" {
		return
	}
	err := c.broker.Amend(topic, func(retained []byte) []byte { return c.truePayload(id, topic, retained) })
	if err != nil {
		c.cfg.Log.Warn("cannot write a retained message", "topic", topic, "error", err)
	}
}

// truePayload returns what should be retained on a device's status topic, given what is.
func (c *Corrector) truePayload(id, topic string, retained []byte) []byte {
	var record wire.Record
	if !c.cfg.Records.Withheld() {
		record, _ = c.cfg.Records.Get(id)
	}
	online, present := c.cfg.Statuses.Lookup(id, topic)
	says := c.cfg.Sources.Read(topic, retained).State
	overslept := record.Reason == wire.LeaseExpired || record.Reason == wire.Silent

	switch {
	case record.IsReporting:
		if present && says == sources.Offline && online != "" {
			return []byte(online)
		}
	case present && record.Reason != wire.Strategy:
		// A newer record is on its way, or the gateway could not evaluate the device.
	case says == sources.Online, says == sources.Asleep && overslept:
		return c.cfg.Sources.OfflinePayload(topic, retained)
	case len(retained) == 0 && online != "":
		// This firmware does not retain its status.
		return c.cfg.Sources.OfflinePayload(topic, []byte(online))
	}
	return retained
}

// Package statustopics keeps firmware's retained status topics in step with the
// records, so that a program which reads only those topics is told the truth too.
//
// # Guarantees
//
//   - Online becomes offline, in the source's own word, when the device stops
//     reporting, and also if the device is forgotten before its record says so. The
//     exception is a Homie 5 child whose root has gone without being lost.
//   - Online is written back as the firmware last said it. A device that has returned
//     without saying online gets a few seconds to say it before the gateway does.
//   - Nothing is written from a record while a newer one is on its way.
package statustopics

import (
	"bytes"
	"iter"
	"log/slog"
	"sync"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/gateway/internal/sources"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wakeup"
	"example.com/rollcall/internal/wire"
)

// birthTime is how long a device that is reporting gets to say so on its status topic.
const birthTime = 2 * time.Second

// A Broker holds the retained messages, as a [broker.Broker] does.
type Broker interface {
	Retained() iter.Seq[*broker.Message]
	Amend(topic string, change func(payload []byte) []byte) error
}

// Statuses is what firmware has said on its status topics.
type Statuses interface {
	// Topic returns a device's status topic, or "".
	Topic(id string) string

	// Lookup returns the firmware's last payload on a topic, if that meant online,
	// and whether the device is present now, whatever its record says.
	Lookup(id, topic string) (online string, present bool)

	// IsGroup reports whether a signal is about something that is no device.
	IsGroup(sources.Signal) bool

	// IsSpared reports whether a device's hub has gone in a way that leaves the device's
	// status topic as it is.
	IsSpared(id string) bool

	// Forgotten returns the ids of the devices that have been forgotten and not yet pruned.
	Forgotten() []string

	// Prune deletes the entry of a forgotten device, and returns its topic and last online payload.
	// The topic is empty if nothing was dropped.
	Prune(id string) (topic, online string)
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
	// unborn holds the devices that are reporting while their topic says offline, each with
	// the time at which that is to be corrected.
	unborn map[string]time.Time
}

// New returns a corrector that can observe messages, but writes nothing until Start.
func New(cfg Config) *Corrector {
	return &Corrector{cfg: cfg, published: wakeup.New(), closing: make(chan struct{}), unchecked: map[string]struct{}{}, unborn: map[string]time.Time{}}
}

// Start returns once what the last run left is corrected. Call Close afterwards.
func (c *Corrector) Start(b Broker) {
	c.broker = b
	c.subscription = c.cfg.Records.Subscribe(c)
	c.wg.Go(func() {
		// due is nil unless a device is in unborn. All are looked at together, so that a
		// fleet that reconnects needs no timer for each device.
		var due <-chan time.Time
		for {
			select {
			case <-c.published:
				c.checkPublished()
			case <-due:
				due = nil
				c.checkUnborn()
			case <-c.closing:
				c.checkPublished()
				return
			}
			if due == nil && c.hasUnborn() {
				due = time.After(birthTime / 2)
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

func (c *Corrector) hasUnborn() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.unborn) > 0
}

// checkUnborn corrects the topics of the devices whose time to say online is up.
func (c *Corrector) checkUnborn() {
	var late []string
	c.mu.Lock()
	for id, due := range c.unborn {
		if !time.Now().Before(due) {
			late = append(late, id)
		}
	}
	c.mu.Unlock()
	for _, id := range late {
		c.correct(id, c.cfg.Statuses.Topic(id))
	}
}

// awaitBirth notes whether a device is reporting without having said so, and reports
// whether that has lasted for birthTime.
func (c *Corrector) awaitBirth(id string, unborn bool) (overdue bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	due, waiting := c.unborn[id]
	switch {
	case unborn && !waiting:
		c.unborn[id] = time.Now().Add(birthTime)
		c.published.Notify()
	case !unborn || !time.Now().Before(due):
		delete(c.unborn, id)
		return unborn
	}
	return false
}

// Reconcile implements [records.Follower].
func (c *Corrector) Reconcile() {
	for _, id := range c.cfg.Statuses.Forgotten() {
		c.prune(id)
	}
	for m := range c.broker.Retained() {
		// Most topics are right already, which is quicker to see here than under the broker's lock.
		signal := c.cfg.Sources.Read(m.Topic, m.Payload)
		if signal.Status && !bytes.Equal(m.Payload, c.truePayload(signal.ID, m.Topic, m.Payload)) {
			c.correct(signal.ID, m.Topic)
		}
	}
}

// Apply implements [records.Follower].
func (c *Corrector) Apply(change report.Change) {
	c.prune(change.Device)
	c.correct(change.Device, c.cfg.Statuses.Topic(change.Device))
}

// prune corrects a forgotten device's topic for the last time. It does not look at
// the record, which may still say that the device is reporting: by the time that the
// deletion is committed, the topic is no longer known.
func (c *Corrector) prune(id string) {
	topic, online := c.cfg.Statuses.Prune(id)
	c.amend(topic, func(retained []byte) []byte {
		if _, hasReturned := c.cfg.Statuses.Lookup(id, topic); hasReturned {
			return retained
		}
		return c.offlinePayload(topic, retained, online)
	})
}

// correct makes a device's status topic agree with its record.
func (c *Corrector) correct(id, topic string) {
	if topic == "" || c.cfg.Statuses.IsGroup(c.cfg.Sources.Read(topic, nil)) {
		c.awaitBirth(id, false)
		return
	}
	c.amend(topic, func(retained []byte) []byte { return c.truePayload(id, topic, retained) })
}

// amend rewrites a retained message and logs a failure. It does nothing if topic is empty.
func (c *Corrector) amend(topic string, change func(retained []byte) []byte) {
	if topic == "" {
		return
	}
	if err := c.broker.Amend(topic, change); err != nil {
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
	wronglyOffline := record.IsReporting && present && says == sources.Offline
	overdue := c.awaitBirth(id, wronglyOffline && online == "")

	switch {
	case overdue:
		return c.cfg.Sources.OnlinePayload(topic, retained)
	case wronglyOffline && online != "":
		return []byte(online)
	case record.IsReporting:
		return retained
	case present && record.Reason != wire.Strategy:
		// A newer record is on its way, or the gateway could not evaluate the device.
		return retained
	case !overslept && c.cfg.Statuses.IsSpared(id):
		return retained
	case says == sources.Asleep && overslept:
		return c.cfg.Sources.OfflinePayload(topic, retained)
	}
	return c.offlinePayload(topic, retained, online)
}

// offlinePayload returns what should be retained for a device that is gone, given
// what is retained and the firmware's last word for online.
func (c *Corrector) offlinePayload(topic string, retained []byte, online string) []byte {
	switch {
	case c.cfg.Sources.Read(topic, retained).State == sources.Online:
		return c.cfg.Sources.OfflinePayload(topic, retained)
	case len(retained) == 0 && online != "":
		// This firmware does not retain its status.
		return c.cfg.Sources.OfflinePayload(topic, []byte(online))
	}
	return retained
}

package gateway

import (
	"errors"
	"log/slog"
	"math"
	"sync"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/hass"
	"example.com/rollcall/internal/wakeup"
	"example.com/rollcall/internal/wire"
	"example.com/rollcall/storage"
)

// A mirror follows the records, and keeps in step the retained messages that
// others read in their place: firmware's status topics, and Home Assistant's
// discovery.
type mirror struct {
	fleet     *fleet
	discovery hass.Discovery
	log       *slog.Logger
	wake      wakeup.Signal

	broker  *broker.Broker // set by start
	cursor  *storage.Cursor
	closing chan struct{}
	wg      sync.WaitGroup

	mu      sync.Mutex
	written map[string]struct{} // known devices whose status topic a client has written
}

func newMirror(f *fleet, cfg HomeAssistantConfig, log *slog.Logger) *mirror {
	return &mirror{
		fleet: f, log: log, discovery: hass.Discovery{On: cfg.Discovery, Prefix: cfg.Prefix, Devices: cfg.Devices},
		wake: wakeup.New(), closing: make(chan struct{}), written: map[string]struct{}{},
	}
}

// start returns once what the last run left is corrected.
func (m *mirror) start(b *broker.Broker, hasSources bool) {
	m.broker = b
	if m.reconcile(); !hasSources && !m.discovery.On {
		m.cursor.Close()
		return
	}
	m.wg.Go(func() {
		for {
			select {
			case <-m.wake:
				m.catchUp()
			case <-m.closing:
				m.catchUp()
				m.cursor.Close()
				return
			}
		}
	})
}

// close returns once all that is committed is mirrored.
func (m *mirror) close() {
	close(m.closing)
	m.wg.Wait()
}

// observe has a status checked after it is stored, since its device may have
// come or gone between the gateway's seeing the message and then.
func (m *mirror) observe(msg *broker.Message) {
	if signal := m.fleet.sources.Read(msg.Topic, msg.Payload); signal.Status && m.fleet.statusTopicOf(signal.ID) != "" {
		m.mu.Lock()
		m.written[signal.ID] = struct{}{}
		m.mu.Unlock()
		m.wake.Notify()
	}
}

// reconcile goes through everything, and follows the records from there.
func (m *mirror) reconcile() {
	records := m.fleet.records
	head := records.Head()
	m.cursor = records.Follow(storage.Position{After: head, DeletedAfter: head}, m.wake.Notify)
	m.cursor.WatchAll(true)
	for msg := range m.broker.Retained() {
		switch id, described := hass.Device(msg.Topic); {
		case !described:
			if id := m.fleet.adoptStatus(msg.Topic, msg.Payload); id != "" {
				m.correct(id, msg.Topic)
			}
		case msg.Topic == m.discovery.Topic(id):
			m.announce(id, m.fleet.knows(id))
		case m.fleet.knows(id): // under an earlier prefix
			m.amend(msg.Topic, func([]byte) []byte { return nil })
		}
	}
	if m.discovery.On {
		for e := range records.From("") {
			id, _ := wire.PresenceID(e.Key)
			m.announce(id, true)
		}
	}
}

func (m *mirror) catchUp() {
	var batch [64]*storage.Entry
	for {
		m.mu.Lock()
		written := m.written
		m.written = map[string]struct{}{}
		m.mu.Unlock()
		for id := range written {
			m.correct(id, m.fleet.statusTopicOf(id))
		}

		n, err := m.cursor.Next(batch[:], math.MaxUint64)
		if errors.Is(err, storage.ErrLost) {
			m.cursor.Close()
			m.reconcile()
		} else if n == 0 {
			return
		}
		for _, e := range batch[:n] {
			id, _ := wire.PresenceID(e.Key)
			if m.correct(id, m.fleet.statusTopicOf(id)); m.discovery.On {
				m.announce(id, e.Value != "")
			}
		}
	}
}

func (m *mirror) correct(id, topic string) {
	if topic != "" {
		m.amend(topic, func(retained []byte) []byte { return m.fleet.trueStatus(id, topic, retained) })
	}
}

func (m *mirror) announce(id string, exists bool) {
	var config []byte
	if exists {
		config = m.discovery.Config(id)
	}
	m.amend(m.discovery.Topic(id), func([]byte) []byte { return config })
}

func (m *mirror) amend(topic string, change func([]byte) []byte) {
	if err := m.broker.Amend(topic, change); err != nil {
		m.log.Warn("cannot write a retained message", "topic", topic, "error", err)
	}
}

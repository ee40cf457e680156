package hass

import (
	"iter"
	"log/slog"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

// A Broker holds the retained messages, as a [broker.Broker] does.
type Broker interface {
	Retained() iter.Seq[*broker.Message]
	Amend(topic string, change func(payload []byte) []byte) error
}

// An Announcer is a [records.Follower] that keeps a retained description for each
// device. With discovery off, Reconcile removes those that an earlier run left.
type Announcer struct {
	Discovery Discovery
	Records   *records.Table
	Broker    Broker
	Log       *slog.Logger
}

// Reconcile implements [records.Follower].
func (a Announcer) Reconcile() {
	for m := range a.Broker.Retained() {
		id, isDescription := Device(m.Topic)
		if !isDescription {
			continue
		}
		switch r, known := a.Records.Get(id); {
		case m.Topic == a.Discovery.Topic(id):
			a.announce(id, r.Listing, known)
		case known:
			a.retain(m.Topic, nil) // The description is under an earlier prefix.
		}
	}
	if a.Discovery.On {
		for r := range a.Records.After("") {
			a.announce(r.Device, r.Listing, true)
		}
	}
}

// Apply implements [records.Follower].
func (a Announcer) Apply(c report.Change) { a.announce(c.Device, c.Listing, !c.Forgotten) }

func (a Announcer) announce(id string, listing wire.Listing, exists bool) {
	var config []byte
	if exists {
		config = a.Discovery.Config(id, listing)
	}
	a.retain(a.Discovery.Topic(id), config)
}

func (a Announcer) retain(topic string, payload []byte) {
	if err := a.Broker.Amend(topic, func([]byte) []byte { return payload }); err != nil {
		a.Log.Warn("cannot write a retained message", "topic", topic, "error", err)
	}
}

package broker

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"example.com/rollcall/internal/topic"
)

// maxLevels bounds the depth of a filter, each level of which costs
// memory in the index. It is Mosquitto's limit too.
const maxLevels = 200

// checkTopic says why no client may publish to name, or returns nil.
func (b *Broker) checkTopic(name string) error {
	switch root, _, _ := strings.Cut(name, "/"); {
	case name == "", topic.HasWildcard(name):
		return fmt.Errorf("%w: %q is empty or holds a wildcard", ErrBadTopic, name)
	case isBridgeState(name):
	case root == b.cfg.Feed.Root(), !mqtt.IsValidFilter(name, true): // root/# matches the bare root too
		return fmt.Errorf("%w: only the gateway publishes under %s/", ErrNotAuthorized, root)
	}
	return nil
}

// publish passes a client's message on, or says why not.
func (c *conn) publish(pk *packets.Packet) error {
	if c.b.received.Add(1); c.echoes(pk.TopicName, pk.FixedHeader.Retain) {
		return nil
	}
	if err := c.b.checkTopic(pk.TopicName); err != nil {
		return err
	}
	m := newMessage(pk.TopicName, pk.Payload, pk.FixedHeader.Qos, pk.FixedHeader.Retain, &pk.Properties)
	if err := c.peer.Publish(m); errors.Is(err, ErrDiscard) {
		return nil
	} else if err != nil {
		return err
	}
	return c.b.publish(m, c.session.Load())
}

// refuse answers a PUBLISH that is not passed on.
func (c *conn) refuse(pk *packets.Packet, err error) {
	code, _ := c.b.refusals.answer(err)
	if errors.Is(err, ErrUnavailable) {
		return // unanswered, so the client sends it again on its next connection
	}
	c.b.cfg.Log.Warn("refused a message", "client", c.id, "topic", pk.TopicName, "error", err)
	if pk.FixedHeader.Qos == 0 {
		return
	}
	// MQTT 3 has no way to say no: it gets a plain acknowledgement.
	ack := packets.Packet{FixedHeader: packets.FixedHeader{Type: packets.Puback}, PacketID: pk.PacketID, ReasonCode: code.Code}
	ack.Properties.ReasonString = code.Reason
	if pk.FixedHeader.Qos == 2 {
		ack.FixedHeader.Type = packets.Pubrec
	}
	c.send(ack)
}

// Publish passes on a message that comes from no client.
func (b *Broker) Publish(m *Message) error {
	if err := b.checkTopic(m.Topic); err != nil {
		return err
	}
	return b.publish(m, nil)
}

// publish retains m if it asks for that, and queues it for its subscribers.
func (b *Broker) publish(m *Message, from *session) error {
	if m.lifetime > 0 {
		m.expires = time.Now().Add(m.lifetime)
	}
	// Held across both steps, so that a new subscription finds m either among
	// the retained messages or in its queue.
	b.routes.RLock()
	defer b.routes.RUnlock()
	if m.Retain {
		b.retaining.Lock()
		defer b.retaining.Unlock()
		if err := b.retain(m); err != nil {
			return err
		}
	}
	if b.route(m, from); from != nil {
		b.observe(m)
	}
	return nil
}

func (b *Broker) observe(m *Message) {
	if b.cfg.Observe != nil {
		b.cfg.Observe(m)
	}
}

func (b *Broker) route(m *Message, from *session) {
	var scratch [16]*subscription
	subs := slices.DeleteFunc(b.subs.Match(scratch[:0], m.Topic), func(sub *subscription) bool {
		return sub.noLocal && sub.session == from || !sub.session.mayRead(m.Topic)
	})
	slices.SortFunc(subs, func(x, y *subscription) int {
		return cmp.Or(strings.Compare(x.share, y.share), cmp.Compare(x.session.number, y.session.number))
	})
	// A session gets one copy for all its own filters, and so does each group
	// that shares a filter.
	for len(subs) > 0 {
		first, n := subs[0], 1
		for n < len(subs) && subs[n].share == first.share && (first.share != "" || subs[n].session == first.session) {
			n++
		}
		chosen := subs[:n]
		if first.share != "" {
			i := chooseMember(chosen)
			chosen = chosen[i : i+1]
		}
		chosen[0].session.enqueue(m, merge(chosen, m.QoS, m.Retain))
		subs = subs[n:]
	}
}

// chooseMember picks one of a group at random, a connected one if it can.
func chooseMember(group []*subscription) int {
	start := rand.IntN(len(group))
	for i := range group {
		if j := (start + i) % len(group); group[j].session.connected() {
			return j
		}
	}
	return start
}

// merge returns how a message is delivered for all of subs at once.
func merge(subs []*subscription, qos byte, retain bool) (d delivery) {
	for _, sub := range subs {
		d.qos = max(d.qos, min(sub.qos, qos))
		d.retain = d.retain || retain && sub.retainAsPublished
		if sub.id > 0 {
			d.ids = append(d.ids, sub.id)
		}
	}
	return d
}

package uplink_test

import (
	"bufio"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/topic"
)

// quirks are the ways in which a centre falls short. With none it is a sound broker.
type quirks struct {
	// storesPerSecond caps the writes and deletions of retained messages. Further ones are
	// acknowledged and discarded, as EMQX does past retainer.max_publish_rate.
	storesPerSecond int

	// replays caps the retained messages that are sent at once, as Mosquitto's
	// max_queued_messages does. The others stay in the session, if their QoS is 1.
	replays int

	maxSubscriptions int
	maxFilters       int // a SUBSCRIBE with more ends the connection
	keepsNoSessions  bool
	discards         string // a filter for the messages that are acknowledged and never stored
	hidesAll         bool   // subscriptions are granted and get nothing
	ignores          byte   // the type of the packets that get no answer
}

// A centre is a small MQTT 5 broker in memory, which passes no message from one client to another.
type centre struct {
	*mqtttest.Listener

	mu sync.Mutex
	quirks
	held        map[string]string
	sessions    map[string]*centreSession
	forwarded   []*packets.Publish // the messages that were not retained
	second      time.Time          // the second that stores counts for
	stores      int
	writes      int // counts the retained messages, stored or not
	connections int
}

type centreSession struct {
	conn    net.Conn
	filters map[string]bool
	unacked []*packets.Publish
	will    *packets.Publish
	lasting bool
}

func newCentre(t *testing.T, q quirks) *centre {
	c := &centre{Listener: mqtttest.NewListener(), quirks: q, held: map[string]string{}, sessions: map[string]*centreSession{}}
	var wg sync.WaitGroup
	t.Cleanup(func() {
		_ = c.Close()
		wg.Wait()
	})
	wg.Go(func() {
		for conn, err := c.Accept(); err == nil; conn, err = c.Accept() {
			wg.Go(func() { c.serve(conn) })
		}
	})
	return c
}

func (c *centre) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

// whenIdle is how a test reads or changes the centre. It first lets the centre handle all that it
// has been sent, including the end of a connection, which can set off a will.
func (c *centre) whenIdle(f func()) {
	synctest.Wait()
	c.locked(f)
}

// holds returns the retained payloads by what follows a prefix in their topics, once the centre is idle.
func (c *centre) holds(prefix string) map[string]string {
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	held := map[string]string{}
	for name, payload := range c.held {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			held[rest] = payload
		}
	}
	return held
}

func (c *centre) serve(conn net.Conn) {
	defer conn.Close()
	in := bufio.NewReader(conn)
	first, err := packets.ReadPacket(in)
	if err != nil {
		return
	}
	connect := first.Content.(*packets.Connect)
	s, answers := c.admit(conn, connect)
	defer c.release(connect.ClientID, s)
	for {
		for _, answer := range answers {
			_, _ = answer.WriteTo(conn) // If this fails, so does the next read.
		}
		// The library cannot read a DISCONNECT that has no reason code.
		if header, err := in.Peek(1); err == nil && header[0]>>4 == packets.DISCONNECT {
			s.will = nil
			return
		}
		p, err := packets.ReadPacket(in)
		if err != nil {
			return
		}
		c.locked(func() { answers = c.answerLocked(s, p) })
	}
}

func (c *centre) admit(conn net.Conn, p *packets.Connect) (*centreSession, []packets.Packet) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.connections++
	expiry := p.Properties.SessionExpiryInterval
	s := &centreSession{conn: conn, filters: map[string]bool{}, lasting: expiry != nil && *expiry > 0 && !c.keepsNoSessions}
	if p.WillFlag {
		s.will = &packets.Publish{Topic: p.WillTopic, Payload: p.WillMessage}
	}
	old, resumed := c.sessions[p.ClientID]
	resumed = resumed && old.lasting && !p.CleanStart
	if resumed {
		s.unacked = slices.Clone(old.unacked)
	}
	c.sessions[p.ClientID] = s
	return s, c.appendReplayLocked([]packets.Packet{&packets.Connack{SessionPresent: resumed, Properties: &packets.Properties{}}}, s.unacked)
}

func (c *centre) release(id string, s *centreSession) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.will != nil {
		c.storeLocked(s.will)
	}
	if !s.lasting && c.sessions[id] == s {
		delete(c.sessions, id)
	}
}

func (c *centre) answerLocked(s *centreSession, packet *packets.ControlPacket) []packets.Packet {
	if packet.Type == c.ignores {
		return nil
	}
	switch p := packet.Content.(type) {
	case *packets.Publish:
		if p.Retain {
			c.storeLocked(p)
		} else {
			c.forwarded = append(c.forwarded, p)
		}
		return []packets.Packet{&packets.Puback{PacketID: p.PacketID, Properties: &packets.Properties{}}}
	case *packets.Puback:
		s.unacked = slices.DeleteFunc(s.unacked, func(m *packets.Publish) bool { return m.PacketID == p.PacketID })
	case *packets.Subscribe:
		if c.maxFilters > 0 && len(p.Subscriptions) > c.maxFilters {
			_ = s.conn.Close()
			return nil
		}
		return c.subscribeLocked(s, p)
	case *packets.Unsubscribe:
		for _, filter := range p.Topics {
			delete(s.filters, filter)
		}
		return []packets.Packet{&packets.Unsuback{PacketID: p.PacketID, Reasons: make([]byte, len(p.Topics)), Properties: &packets.Properties{}}}
	case *packets.Pingreq:
		return []packets.Packet{&packets.Pingresp{}}
	}
	return nil
}

func (c *centre) storeLocked(p *packets.Publish) {
	if now := time.Now().Truncate(time.Second); !now.Equal(c.second) {
		c.second, c.stores = now, 0
	}
	c.stores++
	c.writes++
	switch {
	case c.storesPerSecond > 0 && c.stores > c.storesPerSecond, c.discards != "" && topic.Match(c.discards, p.Topic):
	case len(p.Payload) == 0:
		delete(c.held, p.Topic)
	default:
		c.held[p.Topic] = string(p.Payload)
	}
}

func (c *centre) subscribeLocked(s *centreSession, p *packets.Subscribe) []packets.Packet {
	ack := &packets.Suback{PacketID: p.PacketID, Properties: &packets.Properties{}}
	var replay []*packets.Publish
	for _, sub := range p.Subscriptions {
		if c.maxSubscriptions > 0 && len(s.filters) >= c.maxSubscriptions && !s.filters[sub.Topic] {
			ack.Reasons = append(ack.Reasons, packets.SubackQuotaexceeded)
			continue
		}
		s.filters[sub.Topic], ack.Reasons = true, append(ack.Reasons, sub.QoS)
		names := []string{sub.Topic}
		if strings.ContainsAny(sub.Topic, "+#") {
			names = slices.Sorted(maps.Keys(c.held))
		}
		for _, name := range names {
			if payload, ok := c.held[name]; ok && topic.Match(sub.Topic, name) && !c.hidesAll {
				m := &packets.Publish{Topic: name, Payload: []byte(payload), Retain: true, QoS: sub.QoS, Properties: &packets.Properties{}}
				if sub.QoS > 0 {
					m.PacketID, s.unacked = uint16(len(s.unacked)+1), append(s.unacked, m)
				}
				replay = append(replay, m)
			}
		}
	}
	return c.appendReplayLocked([]packets.Packet{ack}, replay)
}

func (c *centre) appendReplayLocked(answers []packets.Packet, replay []*packets.Publish) []packets.Packet {
	for i, m := range replay {
		if c.replays == 0 || i < c.replays {
			answers = append(answers, m)
		}
	}
	return answers
}

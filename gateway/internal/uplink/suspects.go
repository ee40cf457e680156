package uplink

import (
	"fmt"
	"strings"
	"time"

	"example.com/rollcall/gateway/internal/mqttclient"
)

const (
	// A topic gets a strike for each connection that ends while it is in flight. With
	// strikesToIsolate it is sent alone, and with strikesToBar it is no longer sent.
	strikesToIsolate = 2
	strikesToBar     = strikesToIsolate + 3

	// barTime is how long until a barred message gets another chance.
	barTime = time.Hour

	// maxSuspects caps both the strikes and the bars. Past it, they start afresh.
	maxSuspects = 4096
)

var errBarred = fmt.Errorf("%w: the centre closes the connection over such a message", mqttclient.ErrRefused)

// suspects finds the messages that a centre refuses by closing the connection,
// which is the only way that MQTT 3.1.1 has, and tells them from a bad link.
type suspects struct {
	strikes map[string]int // The keys of strikes are topics.
	barred  map[string]bar // The keys of barred come from kind.
	alone   bool           // alone is set if the last connection ended with only an isolated message in flight.
}

// A bar keeps messages of one kind from being sent. It applies only to payloads at least as
// large as the one that was blamed, since the size may be what the centre objects to.
type bar struct {
	size  int
	until time.Time
}

// kind is the topic itself, or one name for all topics with whitespace: NATS
// takes none of them, and finding each would cost five connections.
func kind(topic string) string {
	if strings.ContainsAny(topic, " \t\n\r\f") {
		return " "
	}
	return topic
}

func (s *suspects) isolates(topic string) bool { return s.strikes[topic] >= strikesToIsolate }

func (s *suspects) bars(m message) bool {
	b, ok := s.barred[kind(m.Topic)]
	return ok && len(m.Payload) >= b.size && time.Now().Before(b.until)
}

func (s *suspects) acquit(topic string) { delete(s.strikes, topic) }

// searching reports whether the last connection was lost to the search for a culprit, and so
// is no reason to wait longer before the next.
func (s *suspects) searching() bool { return s.alone }

func (s *suspects) blame(unanswered []message) {
	s.alone = len(unanswered) == 1 && s.isolates(unanswered[0].Topic)
	if s.strikes == nil || len(s.strikes) > maxSuspects {
		s.strikes = map[string]int{}
	}
	struck := map[string]bool{}
	for _, m := range unanswered {
		if !struck[m.Topic] {
			struck[m.Topic] = true
			s.strikes[m.Topic]++
		}
	}
	if s.alone && s.strikes[unanswered[0].Topic] >= strikesToBar {
		s.bar(unanswered[0])
	}
}

func (s *suspects) bar(m message) {
	if s.barred == nil || len(s.barred) >= maxSuspects {
		s.barred = map[string]bar{}
	}
	s.barred[kind(m.Topic)] = bar{len(m.Payload), time.Now().Add(barTime)}
	clear(s.strikes) // The other topics got their strikes only by being in flight with m.
}

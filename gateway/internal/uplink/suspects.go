package uplink

import (
	"fmt"
	"strings"
	"time"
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

var errBarred = fmt.Errorf("%w: the centre closes the connection over such a message", errRefused)

// suspects finds the messages that a centre refuses by closing the connection,
// which is the only way that MQTT 3.1.1 has, and tells them from a bad link.
type suspects struct {
	strikes map[string]int // by topic
	barred  map[string]bar // by kind
	alone   bool           // the last connection ended over an isolated message
}

// A bar applies to payloads from the culprit's size up, since the size may be
// what the centre minds.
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
	b, ok := s.barred[kind(m.topic)]
	return ok && len(m.payload) >= b.size && time.Now().Before(b.until)
}

func (s *suspects) acquit(topic string) { delete(s.strikes, topic) }

// searching reports whether the last connection was lost to the search for a culprit, and so
// is no reason to wait longer before the next.
func (s *suspects) searching() bool { return s.alone }

func (s *suspects) blame(unanswered []message) {
	s.alone = len(unanswered) == 1 && s.isolates(unanswered[0].topic)
	if s.strikes == nil || len(s.strikes) > maxSuspects {
		s.strikes = map[string]int{}
	}
	struck := map[string]bool{}
	for _, m := range unanswered {
		if !struck[m.topic] {
			struck[m.topic] = true
			s.strikes[m.topic]++
		}
	}
	if s.alone && s.strikes[unanswered[0].topic] >= strikesToBar {
		s.bar(unanswered[0])
	}
}

func (s *suspects) bar(m message) {
	if s.barred == nil || len(s.barred) >= maxSuspects {
		s.barred = map[string]bar{}
	}
	s.barred[kind(m.topic)] = bar{len(m.payload), time.Now().Add(barTime)}
	clear(s.strikes) // the other topics were only in flight beside it
}

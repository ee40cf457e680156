package uplink

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/gateway/internal/mqttclient"
)

// A taker is a client whose centre takes every message.
type taker struct{}

func (taker) Window() int                        { return 4 }
func (taker) Publish(message) mqttclient.Receipt { return mqttclient.Answered(nil) }

// A lane holds messages until they are answered, as the spool does.
type lane struct {
	suspects       suspects
	queue          []message
	taken, refused []string
}

func newLane(topics ...string) *lane {
	l := new(lane)
	for _, topic := range topics {
		l.queue = append(l.queue, message{Topic: topic})
	}
	return l
}

// connect sends until the lane is empty, or until ends says that a message ends the
// connection.
func (l *lane) connect(ends func(topic string) bool) {
	p := newPipeline(taker{}, &l.suspects, func(m message, _ error) { l.refused = append(l.refused, m.Topic) })
	p.proven = true
	unsent := l.queue
	for len(l.queue) > 0 {
		p.fill(func() *delivery {
			if len(unsent) == 0 {
				return nil
			}
			m := unsent[0]
			unsent = unsent[1:]
			return &delivery{message: m, answered: func(refusal error) {
				l.queue = l.queue[1:]
				if refusal == nil {
					l.taken = append(l.taken, m.Topic)
				}
			}}
		})
		// The end also loses the answers to what went before.
		if slices.ContainsFunc(p.inFlight, func(f sentDelivery) bool { return !l.suspects.bars(f.message) && ends(f.Topic) }) {
			p.blame()
			return
		}
		p.answer((<-p.receipts)(context.Background()))
	}
}

func expect(t *testing.T, what string, got []string, want string) {
	t.Helper()
	if strings.Join(got, ",") != want {
		t.Errorf("%s: got %q, want %s", what, got, want)
	}
}

func TestOnlyWhatEndsConnectionsIsGivenUp(t *testing.T) {
	l := newLane("a", "b", "x 1", "c", "bad", "d", "x 2", "bad", "e")
	for range 2*strikesToBar + 1 {
		l.connect(func(topic string) bool { return topic == "bad" || strings.HasPrefix(topic, "x") })
	}
	expect(t, "taken", l.taken, "a,b,c,d,e")
	expect(t, "refused", l.refused, "x 1,bad,x 2,bad")
}

func TestABadLinkCostsNoMessage(t *testing.T) {
	l := newLane("a", "b", "c", "d", "e")
	for range strikesToBar - 1 {
		l.connect(func(string) bool { return true })
	}
	l.connect(func(string) bool { return false })
	expect(t, "taken", l.taken, "a,b,c,d,e")
}

func TestABarSparesSmallerMessagesAndEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s suspects
		large, small := message{Topic: "a", Payload: []byte("large")}, message{Topic: "a"}
		for range strikesToBar {
			s.blame([]message{large})
		}
		if !s.bars(large) || s.bars(small) {
			t.Errorf("barred: the large one %v, the small one %v", s.bars(large), s.bars(small))
		}
		time.Sleep(barTime)
		if s.bars(large) {
			t.Error("the bar stays")
		}
	})
}

func TestAnEchoIsPassedOverOnceAndNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var e echoes
		m := message{Topic: "a", Payload: []byte("on")}
		e.expect(m)
		if e.take(message{Topic: "a"}) || !e.take(m) || e.take(m) {
			t.Error("want only the same message passed over, once")
		}
		e.expect(m)
		time.Sleep(3 * echoTime)
		if e.take(m) {
			t.Error("an echo that never came swallowed a later message")
		}
	})
}

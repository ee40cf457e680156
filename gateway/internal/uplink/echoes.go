package uplink

import (
	"crypto/sha256"
	"sync"
	"time"

	"example.com/rollcall/gateway/internal/mqttclient"
)

// Expected echoes are kept in two generations. A new one starts after echoTime or maxEchoes
// messages, and the oldest is then forgotten, but not while its echoes keep arriving with gaps
// under echoGap. A forgotten echo is delivered at the site, but is not forwarded again.
const (
	echoTime  = mqttclient.AnswerTimeout
	maxEchoes = 16 * maxInFlight
	echoGap   = 5 * time.Second
)

// echoes recognises the site's own messages when the centre sends them back, as
// it does on MQTT 3.1.1, which has no No Local. If someone else publishes the very
// same message meanwhile, it does not matter which of the two is discarded.
type echoes struct {
	mu           sync.Mutex
	young, older map[digest]int
	youngSince   time.Time // youngSince is when the map young was started.
	heard        time.Time // heard is when an echo in older last came back.
}

type digest [sha256.Size]byte

func digestOf(m message) digest {
	return sha256.Sum256(append([]byte(m.Topic+"\x00"), m.Payload...))
}

// full reports whether forwarding has to wait for the centre to send more back.
func (e *echoes) full() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.ageLocked()
	return len(e.young) >= maxEchoes
}

func (e *echoes) expect(m message) {
	d := digestOf(m)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.ageLocked()
	e.young[d]++
}

// take reports whether m was expected. If so, it expects one such message fewer.
func (e *echoes) take(m message) bool {
	d := digestOf(m)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.ageLocked()
	if e.older[d] > 0 {
		e.heard = time.Now()
	}
	for _, expected := range []map[digest]int{e.older, e.young} {
		if expected[d] > 0 {
			expected[d]--
			if expected[d] == 0 {
				delete(expected, d)
			}
			return true
		}
	}
	return false
}

func (e *echoes) ageLocked() {
	age, silence := time.Since(e.youngSince), time.Since(e.heard)
	if len(e.older) > 0 && silence < echoGap {
		return
	}
	if age > 2*echoTime && silence > echoTime {
		e.young = nil
	}
	if age > echoTime || len(e.young) >= maxEchoes {
		e.older, e.young, e.youngSince = e.young, map[digest]int{}, time.Now()
	}
}

package uplink

import (
	"crypto/sha256"
	"sync"
	"time"
)

// An echo is expected for at least echoTime, or maxEchoes further messages.
// One that comes later is delivered at the site, but goes no further.
const (
	echoTime  = answerTimeout
	maxEchoes = 16 * maxFlying
)

// echoes recognises the site's own messages when the centre sends them back, as
// it does on MQTT 3.1.1, which has no No Local. If someone else publishes the very
// same message meanwhile, it does not matter which of the two is passed over.
type echoes struct {
	mu           sync.Mutex
	young, older map[digest]int
	born         time.Time // of young
}

type digest [sha256.Size]byte

func digestOf(m message) digest {
	return sha256.Sum256(append([]byte(m.topic+"\x00"), m.payload...))
}

func (e *echoes) expect(m message) {
	d := digestOf(m)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.ageLocked()
	e.young[d]++
}

// take reports whether m was expected, which it then is once less.
func (e *echoes) take(m message) bool {
	d := digestOf(m)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.ageLocked()
	for _, expected := range []map[digest]int{e.older, e.young} {
		if expected[d] > 0 {
			if expected[d]--; expected[d] == 0 {
				delete(expected, d)
			}
			return true
		}
	}
	return false
}

func (e *echoes) ageLocked() {
	age := time.Since(e.born)
	if age > 2*echoTime {
		e.young = nil
	}
	if age > echoTime || len(e.young) >= maxEchoes {
		e.older, e.young, e.born = e.young, map[digest]int{}, time.Now()
	}
}

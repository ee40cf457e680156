package uplink

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

func numbered(i int) message { return message{Topic: strconv.Itoa(i)} }

// behind returns echoes that expect as many messages as they may, of which the first has come
// back.
func behind(t *testing.T) *echoes {
	e := new(echoes)
	for i := range 2 * maxEchoes {
		e.expect(numbered(i))
		if i == maxEchoes {
			e.take(numbered(0))
		}
	}
	if !e.full() {
		t.Fatal("forwarding does not wait")
	}
	return e
}

func TestSlowEchoesAreAllRecognised(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := behind(t)
		for i := 1; i < 2*maxEchoes; i++ {
			time.Sleep(time.Second)
			if !e.take(numbered(i)) {
				t.Fatalf("echo %d passed for a command", i)
			}
		}
	})
}

func TestLostEchoesDoNotStopForwarding(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := behind(t)
		time.Sleep(echoGap)
		if e.full() {
			t.Error("forwarding still waits")
		}
	})
}

package uplink

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

func numbered(i int) message { return message{topic: strconv.Itoa(i)} }

// behind returns as many echoes as may be expected, of which the first has come.
func behind(t *testing.T) *echoes {
	e := new(echoes)
	for i := range 2 * maxEchoes {
		if e.expect(numbered(i)); i == maxEchoes {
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
			if time.Sleep(time.Second); !e.take(numbered(i)) {
				t.Fatalf("echo %d passed for a command", i)
			}
		}
	})
}

func TestLostEchoesDoNotStopForwarding(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := behind(t)
		if time.Sleep(echoGap); e.full() {
			t.Error("forwarding still waits")
		}
	})
}

package broker_test

import (
	"testing"
	"testing/synctest"

	"example.com/rollcall/broker"
)

// A device that misbehaves often reconnects in a loop, so a kick may well meet a takeover.
func TestKickReachesAConnectionThatWaitsForItsPredecessor(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t)
		r.connect(options{ID: "a"})
		release := make(chan struct{})
		r.duringDetach.Store(new(func() { <-release }))
		r.raw("\x10\x0d\x00\x04MQTT\x04\x02\x00\x00\x00\x01a")
		synctest.Wait()

		equal(t, "whether there was a connection", r.Kick("a"), true)
		close(release)
		synctest.Wait()

		equal(t, "connections", r.Stats().Connections, 0)
		r.mu.Lock()
		defer r.mu.Unlock()
		equal(t, "the newer connection's end", r.peers[1].causes, []broker.Cause{broker.Kicked})
	})
}

package broker

import (
	"strings"

	"example.com/rollcall/internal/topic"
)

const (
	// bridgeBit is set in the protocol version by Mosquitto's bridges.
	bridgeBit = 0x80

	// bridgeStates is where they say whether they are connected, also by will.
	// It is the only part of $SYS that is open to clients.
	bridgeStates = "$SYS/broker/connection/+/state"
)

func isBridgeState(name string) bool { return topic.Match(bridgeStates, name) }

// echoes reports whether a message is the Feed's own, come back. On each
// connection a bridge sends all that its broker retains, wherever that is from.
func (c *conn) echoes(name string, retain bool) bool {
	root, _, _ := strings.Cut(name, "/")
	return c.bridge && retain && root == c.b.cfg.Feed.Root()
}

// declaredWill returns the will that the client's admission depends on. A bridge
// sets one unasked, and should connect even if it may not publish that.
func (c *conn) declaredWill() *Message {
	if c.will != nil && isBridgeState(c.will.Topic) {
		return nil
	}
	return c.will
}

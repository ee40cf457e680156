package mqttclient

import (
	"context"
	"fmt"
	"math"
	"net/url"
	"sync/atomic"
	"time"
)

const (
	// maxResumptions caps the connections of one reading. Each gets at least 1,000 messages
	// from a Mosquitto with default limits, and no more than 65,535 can be in flight.
	maxResumptions = 100

	// resumingExpiry is how long the broker keeps the session between two connections.
	resumingExpiry = time.Minute
)

// ReadResuming gets a replay that is too long for one connection. Mosquitto drops the packets
// that fit neither its socket nor its queue. At QoS 1 the messages are still in flight, so it
// sends them again to the session's next connection. This takes MQTT 5 whatever the options say,
// since only its Receive Maximum lets more than a few messages be in flight. It does not help with
// messages that were published at QoS 0.
func ReadResuming(ctx context.Context, address *url.URL, o Options, filter string) error {
	var replayed atomic.Int64
	received := o.Received
	o.Protocol, o.ReceiveMaximum, o.SessionExpiry = MQTT5, math.MaxUint16, resumingExpiry
	o.Received = func(m Message) {
		if m.Retain {
			replayed.Add(1)
			received(m)
		}
	}
	for n := range maxResumptions {
		before := replayed.Load()
		o.Resume = n > 0
		if err := readPart(ctx, address, o, filter); err != nil {
			return fmt.Errorf("as client %s: %w", o.ClientID, err)
		}
		if replayed.Load() == before {
			break
		}
	}
	return nil
}

func readPart(ctx context.Context, address *url.URL, o Options, filter string) error {
	c := NewConn(ctx)
	defer c.Close()
	err := c.Connect(ctx, address, o)
	if err == nil && !o.Resume {
		err = c.Subscribe(1, filter)
	}
	if err != nil {
		return err
	}
	c.AwaitSilence(ReplayTime, nil)
	c.Disconnect()
	return nil
}

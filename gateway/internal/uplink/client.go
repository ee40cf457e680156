package uplink

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// A Protocol is a version of MQTT.
type Protocol string

// The protocols that an uplink speaks.
const (
	MQTT5   Protocol = "5"
	MQTT311 Protocol = "3.1.1"
)

// keepAlive is how often an idle link is pinged, and how long the answer may take.
const keepAlive = 30 * time.Second

var (
	// errRefused marks the centre's refusal of one request, on a connection that goes on.
	errRefused = errors.New("refused")

	errClosed = errors.New("the connection is closed")
)

// A reasonCode is a refusal that came in the centre's answer to a message.
type reasonCode byte

func (c reasonCode) Error() string { return fmt.Sprintf("refused with reason code %#02x", byte(c)) }
func (c reasonCode) Unwrap() error { return errRefused }

// A client is one MQTT connection.
type client interface {
	// publish sends messages in the order of its calls, and does not wait.
	publish(message) receipt

	// window is how many messages may be without an answer.
	window() int

	// subscribe returns errRefused if any filter is refused.
	subscribe(ctx context.Context, qos byte, filters []string) error
	unsubscribe(ctx context.Context, filters []string) error
}

// A receipt waits for the answer to a message. One that has arrived is returned
// even if ctx has ended.
type receipt func(ctx context.Context) error

func answeredWith(err error) receipt { return func(context.Context) error { return err } }

// await receives from c, or fails if ctx ends and c has nothing.
func await[T any](ctx context.Context, c <-chan T) (v T, err error) {
	select {
	case v = <-c:
		return v, nil
	case <-ctx.Done():
	}
	select {
	case v = <-c:
		return v, nil
	default:
		return v, context.Cause(ctx)
	}
}

// connectOptions are what a client is connected with.
type connectOptions struct {
	credentials
	protocol   Protocol
	clientID   string
	will       *message
	maxInbound int           // A packet larger than maxInbound may end the connection.
	received   func(message) // received is called in order, and must be quick.
	lost       func(error)

	// Only MQTT 5 uses these.
	receiveMaximum uint16
	sessionExpiry  time.Duration // sessionExpiry is how long the MQTT session outlives the connection.
	resume         bool          // resume continues the MQTT session of the last connection.
}

package mqttclient

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// keepAlive is how often an idle link is pinged, and how long the answer may take.
const keepAlive = 30 * time.Second

var (
	// ErrRefused marks the broker's refusal of one request, on a connection that goes on.
	ErrRefused = errors.New("refused")

	// ErrClosed is the answer to a message whose connection ended first.
	ErrClosed = errors.New("the connection is closed")
)

// A ReasonCode is a refusal that came in the broker's answer to a message.
type ReasonCode byte

func (c ReasonCode) Error() string { return fmt.Sprintf("refused with reason code %#02x", byte(c)) }
func (c ReasonCode) Unwrap() error { return ErrRefused }

// A client is one connection in the library of its protocol.
type client interface {
	// publish sends messages in the order of its calls, and does not wait.
	publish(Message) Receipt

	// window is how many messages may be without an answer.
	window() int

	// subscribe returns ErrRefused if any filter is refused. Without replay, it asks for no retained messages if it can.
	subscribe(ctx context.Context, qos byte, replay bool, filters []string) error
	unsubscribe(ctx context.Context, filters []string) error
}

// A Receipt waits for the answer to a message. One that has arrived is returned
// even if ctx has ended.
type Receipt func(ctx context.Context) error

// Answered returns the receipt of a message that has its answer already.
func Answered(err error) Receipt { return func(context.Context) error { return err } }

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

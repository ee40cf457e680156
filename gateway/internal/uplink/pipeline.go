package uplink

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"example.com/rollcall/gateway/internal/mqttclient"
)

const (
	// No more is sent while this many messages or bytes wait for their answer.
	maxInFlight      = 256
	maxInFlightBytes = 256 << 10

	// If the connection ends within hangUpTime of a refusal, the refused message is blamed.
	hangUpTime = 2 * time.Second
)

// These messages are not sent. They are answered in their turn, as if the centre had refused them.
var (
	errTopicTooLong = fmt.Errorf("%w: with the site's prefix the topic is too long for MQTT", mqttclient.ErrRefused)
	errExpired      = fmt.Errorf("%w: the message has expired", mqttclient.ErrRefused)
)

// A delivery is a message, and what is to be done with its answer.
type delivery struct {
	message

	// probe marks the site's status. Its answer proves that a connection works, so it is
	// never blamed for the end of one.
	probe bool

	// answered is called with nil or a refusal, unless the connection ends first.
	answered func(refusal error)
}

// A sentDelivery waits for its answer.
type sentDelivery struct {
	delivery
	alone bool
}

// A publisher is what a pipeline needs of a [mqttclient.Conn].
type publisher interface {
	Publish(message) mqttclient.Receipt
	Window() int
}

// A pipeline keeps messages on their way in order, and hands out their answers
// in the same order.
type pipeline struct {
	client   publisher
	suspects *suspects
	refused  func(message, error)
	receipts chan mqttclient.Receipt
	answers  chan error // collect closes answers.

	inFlight    []sentDelivery
	bytes       int       // bytes is the total size of inFlight.
	oldestSince time.Time // oldestSince is when inFlight[0] became the oldest.
	held        *delivery // held waits until it can be sent alone.
	lastRefused *message  // lastRefused is the last refused message, until the centre accepts another.
	proven      bool      // proven is set once the connection has carried a message.
}

func newPipeline(c publisher, s *suspects, refused func(message, error)) *pipeline {
	return &pipeline{client: c, suspects: s, refused: refused, receipts: make(chan mqttclient.Receipt, maxInFlight), answers: make(chan error, maxInFlight)}
}

// collect passes the receipts' answers on, until the connection has ended.
func (p *pipeline) collect(ctx context.Context) {
	defer close(p.answers)
	for {
		var wait mqttclient.Receipt
		select {
		case wait = <-p.receipts:
		case <-ctx.Done():
			if len(p.receipts) == 0 {
				return
			}
			wait = <-p.receipts // Its answer may have come before the end.
		}
		err := wait(ctx)
		if err != nil && !errors.Is(err, mqttclient.ErrRefused) {
			return
		}
		p.answers <- err
	}
}

// fill sends what next returns, for as long as there is room.
func (p *pipeline) fill(next func() *delivery) {
	for p.hasRoom() {
		if p.held == nil {
			p.held = next()
			if p.held == nil {
				return
			}
		}
		f := sentDelivery{delivery: *p.held, alone: !p.proven || p.suspects.isolates(p.held.Topic)}
		if len(p.inFlight) == 0 {
			p.oldestSince = time.Now()
		} else if f.alone {
			return
		}
		p.held, p.inFlight, p.bytes = nil, append(p.inFlight, f), p.bytes+f.Size()
		p.receipts <- p.send(f.message)
	}
}

func (p *pipeline) hasRoom() bool {
	n := len(p.inFlight)
	return n == 0 || !p.inFlight[0].alone && n < min(maxInFlight, p.client.Window()) && p.bytes < maxInFlightBytes
}

func (p *pipeline) idle() bool { return len(p.inFlight) == 0 && p.held == nil }

func (p *pipeline) send(m message) mqttclient.Receipt {
	switch {
	case m.Expired():
		return mqttclient.Answered(errExpired)
	case len(m.Topic) > math.MaxUint16:
		return mqttclient.Answered(errTopicTooLong)
	case p.suspects.bars(m):
		return mqttclient.Answered(errBarred)
	}
	return p.client.Publish(m)
}

// answer passes the centre's answer to the oldest message in flight.
func (p *pipeline) answer(refusal error) {
	f := p.inFlight[0]
	p.inFlight[0] = sentDelivery{}
	p.inFlight, p.bytes, p.oldestSince, p.proven = p.inFlight[1:], p.bytes-f.Size(), time.Now(), true
	if _, said := errors.AsType[mqttclient.ReasonCode](refusal); said {
		p.lastRefused = &f.message
	} else {
		p.suspects.acquit(f.Topic)
		if refusal == nil {
			p.lastRefused = nil
		}
	}
	if refusal != nil {
		p.refused(f.message, refusal)
	}
	f.answered(refusal)
}

// blame marks the unanswered messages as suspected of ending the connection,
// or the last refused one if the end came straight after that: Mosquitto can answer and then hang up.
func (p *pipeline) blame() {
	if p.lastRefused != nil && time.Since(p.oldestSince) < hangUpTime {
		p.suspects.blame([]message{*p.lastRefused})
		return
	}
	var unanswered []message
	for _, f := range p.inFlight {
		if !f.probe {
			unanswered = append(unanswered, f.message)
		}
	}
	p.suspects.blame(unanswered)
}

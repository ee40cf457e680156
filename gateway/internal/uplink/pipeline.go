package uplink

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"
)

const (
	// No more is sent while this many messages or bytes wait for their answer.
	maxFlying      = 256
	maxFlyingBytes = 256 << 10

	// stallTime is the wait for one answer past which it is not believed. While
	// NATS elects a leader it acknowledges retained messages that it has not
	// stored, but only after a timeout that is longer than this.
	stallTime = 2 * time.Second
)

var errTopicTooLong = fmt.Errorf("%w: with the site's prefix the topic is too long for MQTT", errRefused)

// A parcel is a message, and what is to be done with its answer.
type parcel struct {
	message

	// probe marks the site's status. It proves that a connection works, so the
	// connection's end is never held against it.
	probe bool

	// answered gets nil or a refusal, unless the connection ends first. With
	// doubtful, a retained message is best sent once more.
	answered func(refusal error, doubtful bool)
}

type flight struct {
	parcel
	alone, doubtful bool
}

// A pipeline keeps messages on their way in order, and hands out their answers
// in the same order.
type pipeline struct {
	client   client
	suspects *suspects
	refused  func(message, error)
	receipts chan receipt
	answers  chan error // closed by collect

	flying  []flight
	bytes   int       // of flying
	waiting time.Time // since when the first of flying has been the first
	held    *parcel   // waits to fly alone
	spurned *message  // refused by the centre, which has taken nothing since
	proven  bool      // the connection has carried a message
}

func newPipeline(c client, s *suspects, refused func(message, error)) *pipeline {
	return &pipeline{client: c, suspects: s, refused: refused, receipts: make(chan receipt, maxFlying), answers: make(chan error, maxFlying)}
}

// collect passes the receipts' answers on, until the connection has ended.
func (p *pipeline) collect(ctx context.Context) {
	defer close(p.answers)
	for {
		wait, err := await(ctx, p.receipts)
		if err == nil {
			err = wait(ctx)
		}
		if err != nil && !errors.Is(err, errRefused) {
			return
		}
		p.answers <- err
	}
}

// fill sends what next returns, for as long as there is room.
func (p *pipeline) fill(next func() *parcel) {
	for p.hasRoom() {
		if p.held == nil {
			if p.held = next(); p.held == nil {
				return
			}
		}
		f := flight{parcel: *p.held, alone: !p.proven || p.suspects.isolates(p.held.topic)}
		if len(p.flying) == 0 {
			p.waiting = time.Now()
		} else if f.alone {
			return
		}
		p.held, p.flying, p.bytes = nil, append(p.flying, f), p.bytes+f.size()
		p.receipts <- p.send(f.message)
	}
}

func (m message) size() int { return len(m.topic) + len(m.payload) }

func (p *pipeline) hasRoom() bool {
	n := len(p.flying)
	return n == 0 || !p.flying[0].alone && n < min(maxFlying, p.client.window()) && p.bytes < maxFlyingBytes
}

func (p *pipeline) idle() bool { return len(p.flying) == 0 && p.held == nil }

func (p *pipeline) send(m message) receipt {
	switch {
	case len(m.topic) > math.MaxUint16:
		return settled(errTopicTooLong)
	case p.suspects.bars(m):
		return settled(errBarred)
	}
	return p.client.publish(m)
}

// answer settles the oldest message.
func (p *pipeline) answer(refusal error) {
	if time.Since(p.waiting) > stallTime {
		for i := range p.flying {
			p.flying[i].doubtful = true
		}
	}
	f := p.flying[0]
	p.flying[0] = flight{}
	p.flying, p.bytes, p.waiting, p.proven = p.flying[1:], p.bytes-f.size(), time.Now(), true
	if _, said := errors.AsType[reasonCode](refusal); said {
		p.spurned = &f.message
	} else if p.suspects.acquit(f.topic); refusal == nil {
		p.spurned = nil
	}
	if refusal != nil {
		p.refused(f.message, refusal)
	}
	f.answered(refusal, f.doubtful)
}

// blame holds the end of the connection against the messages without an answer,
// unless it came straight after a refusal: Mosquitto can answer and then hang up.
func (p *pipeline) blame() {
	if p.spurned != nil && time.Since(p.waiting) < stallTime {
		p.suspects.blame([]message{*p.spurned})
		return
	}
	var unanswered []message
	for _, f := range p.flying {
		if !f.probe {
			unanswered = append(unanswered, f.message)
		}
	}
	p.suspects.blame(unanswered)
}

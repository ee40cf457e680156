package broker

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// hangUpInterval is how often a connection that waits for the Handler is looked at, to
// see whether its client has given up.
const hangUpInterval = 100 * time.Millisecond

var (
	errOvertaken = fmt.Errorf("%w: a later connection with this client id has been admitted", ErrUnavailable)
	errClosed    = fmt.Errorf("%w: shutting down", ErrUnavailable)
	errAbandoned = fmt.Errorf("%w: the client has closed this connection without waiting for an answer", ErrUnavailable)
)

// An arrival is a CONNECT, from when it has been read until it is admitted or refused.
// The Handler answers CONNECTs in any order, and a client that tires of waiting tries
// again. Its earlier CONNECT must not take the client id from the later one.
type arrival struct {
	number     uint64 // number rises in the order in which CONNECTs are read.
	acceptedAt moment

	// ctx ends, with one of the errors above, once the CONNECT is sure to be refused.
	ctx    context.Context
	cancel context.CancelCauseFunc

	// hangUp is set once the Handler has answered.
	hangUp hangUp
}

// A hangUp says whether a client has closed its side of a connection.
type hangUp uint8

const (
	stillOpen hangUp = iota
	closedAfterConnect

	// closedAfterMore may be a client that connects, publishes and leaves without
	// waiting for any answer, as MQTT allows.
	closedAfterMore
)

// yieldsTo reports whether a must leave the client id to another connection, whose socket was
// accepted at the time rival. Only an arrival whose client has closed its socket ever does.
func (a *arrival) yieldsTo(rival moment) bool {
	return a.hangUp == closedAfterConnect || a.hangUp == closedAfterMore && a.acceptedAt < rival
}

// watch calls admit, and cancels the arrival if its client gives up meanwhile. The
// goroutine that reads c must be the caller.
func (a *arrival) watch(c *conn, admit func()) {
	var mu sync.Mutex // mu lets the timer use c's reader, but only until admit returns.
	var timer *time.Timer
	mu.Lock()
	timer = time.AfterFunc(hangUpInterval, func() {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case timer == nil:
		case c.hangUp() == closedAfterConnect:
			a.cancel(errAbandoned)
		default:
			timer.Reset(hangUpInterval)
		}
	})
	mu.Unlock()

	defer func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer, a.hangUp = nil, c.hangUp()
	}()
	admit()
}

// arrivals holds the CONNECTs that wait for the Handler. The session table's lock guards it.
type arrivals struct {
	lastNumber uint64
	waiting    map[string][]*arrival // Each client id's arrivals are in the order of their number.
}

func (as *arrivals) add(id string, a *arrival) {
	as.lastNumber++
	a.number = as.lastNumber
	as.waiting[id] = append(as.waiting[id], a)
}

func (as *arrivals) remove(id string, a *arrival) {
	others := slices.DeleteFunc(as.waiting[id], func(other *arrival) bool { return other == a })
	if len(others) == 0 {
		delete(as.waiting, id)
	} else {
		as.waiting[id] = others
	}
}

// check returns why a cannot have the client id, which owner has now if it is not nil.
func (as *arrivals) check(id string, a *arrival, owner *claim) error {
	yields := func(rival *arrival) bool { return a.yieldsTo(rival.acceptedAt) }
	if owner != nil && a.yieldsTo(owner.acceptedAt) || slices.ContainsFunc(as.before(id, a), yields) {
		return errAbandoned
	}
	return context.Cause(a.ctx)
}

// admitted refuses the arrivals that a has overtaken.
func (as *arrivals) admitted(id string, a *arrival) {
	for _, earlier := range as.before(id, a) {
		earlier.cancel(errOvertaken)
	}
}

// close refuses all arrivals.
func (as *arrivals) close() {
	for _, all := range as.waiting {
		for _, a := range all {
			a.cancel(errClosed)
		}
	}
}

// before returns the arrivals that wait for the same client id as a, and came earlier.
func (as *arrivals) before(id string, a *arrival) []*arrival {
	all := as.waiting[id]
	return all[:slices.Index(all, a)]
}

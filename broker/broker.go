// Package broker is an MQTT 3.1, 3.1.1 and 5 broker, built on mochi-mqtt, that
// tells a [Handler] the truth about connections and serves a [Feed] as retained
// messages.
//
// Mochi decodes and validates packets, answers CONNECT and pings, and
// acknowledges what clients publish. Its way from there to the subscriber drops
// and reorders messages under load, so the subscriptions and each session's
// outbox are kept here.
//
// # Guarantees
//
//   - A client id has one connection. When another takes it over, the Handler
//     hears of the new one before it hears that the old one ended.
//   - Every Peer that was attached is detached once, with the real cause,
//     whatever the client sent.
//   - A subscriber that goes on reading ends with the current message of every
//     retained topic that it asked for, and never gets an older one after a newer.
//     Outside the Feed, a change that its queue has no room for is lost to it:
//     see [Limits].
//   - No client can publish under the Feed's root, by will or otherwise.
//   - A subscriber that stalls delays nobody else.
//   - A session that outlives its connection survives [Broker.Close] whole. A
//     crash loses its messages, but no subscription that was acknowledged, and
//     it is then sent the Feed's current messages.
//   - A client that connects and subscribes as it did before causes no write.
package broker

import (
	"container/list"
	"context"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"example.com/rollcall/internal/timers"
	"example.com/rollcall/internal/topic"
)

// Config is what a broker is made from. Only Observe is optional.
type Config struct {
	Handler  Handler
	Feed     Feed
	Retained Store        // keeps the retained messages that clients publish
	Sessions DurableStore // keeps the sessions that outlive their connection
	Limits   Limits
	Log      *slog.Logger

	// Observe sees each message that clients or [Broker.Amend] publish, wills
	// too, as it is passed on. It must be quick and must not call the broker.
	Observe func(*Message)
}

// A Broker serves MQTT clients. Its methods are safe for concurrent use.
type Broker struct {
	cfg    Config
	server *mqtt.Server
	wg     sync.WaitGroup // accept loops and connections
	epoch  time.Time      // of New; see [Message.appendStored]

	closing sync.Once

	// Locks are taken in this order: mu, routes, retaining, a session's mu.
	mu         sync.Mutex
	closed     bool
	listeners  []net.Listener
	conns      map[*conn]struct{}
	pending    list.List        // the conns that have yet to send CONNECT, oldest first
	unfinished list.List        // those of them that are reading a large one
	owners     map[string]*conn // by client id: the newest that was admitted
	sessions   map[string]*session
	kept       int    // sessions that outlive their connection, and places promised to such
	lastID     uint64 // of a session
	timers     *timers.Queue[*session]

	routes sync.RWMutex
	subs   topic.Tree[*subscription]

	retaining sync.Mutex // makes the order of storing and of routing the same
	sweeper   sweeper

	admitting   atomic.Int64 // bytes of large CONNECTs that are being read or wait for the Handler
	queuedBytes atomic.Int64 // in all outboxes
	received    atomic.Uint64
	sent        atomic.Uint64
	dropped     atomic.Uint64
	refusals    refusals
}

// Stats is a broker's state at one moment. Its counters start at [New].
type Stats struct {
	Connections int    // clients that are connected
	Sessions    int    // with a connection or without
	Received    uint64 // messages from clients
	Sent        uint64 // messages to clients
	Dropped     uint64 // messages that did not fit a subscriber's queue
	Refusals    map[Refusal]uint64
}

// New returns a broker that has its stored sessions, and no listener yet. A
// session that cannot be read, or is past the Limits, is dropped and logged.
func New(cfg Config) (*Broker, error) {
	server, err := newMochi(cfg.Limits)
	if err != nil {
		return nil, err
	}
	b := &Broker{
		cfg:      cfg,
		server:   server,
		epoch:    time.Now(),
		conns:    map[*conn]struct{}{},
		owners:   map[string]*conn{},
		sessions: map[string]*session{},
	}
	b.refusals.counts = newRefusals()
	b.timers = timers.New(timers.NewClock(0).Start(), &b.mu, b.sessionDueLocked)
	b.startSweeper()
	b.load()
	return b, nil
}

// Stats returns the broker's counters.
func (b *Broker) Stats() Stats {
	b.mu.Lock()
	defer b.mu.Unlock()
	return Stats{
		Connections: len(b.owners),
		Sessions:    len(b.sessions),
		Received:    b.received.Load(),
		Sent:        b.sent.Load(),
		Dropped:     b.dropped.Load(),
		Refusals:    b.refusals.snapshot(),
	}
}

// Recheck asks the Peer of each session whether it is still welcome.
func (b *Broker) Recheck() {
	b.mu.Lock()
	sessions := slices.Collect(maps.Values(b.sessions))
	b.mu.Unlock()
	for _, s := range sessions {
		if peer := s.peer.Load(); peer != nil {
			if changed, err := (*peer).Recheck(); err != nil {
				b.expel(s, peer, err)
			} else if changed {
				s.refreshFeed()
			}
		}
	}
}

// Close stops listening, lets each client read what it is owed until ctx ends,
// closes the connections, and puts the sessions' messages in their store, which
// the caller has to commit. Later calls only wait for the first.
//
// The wills of connected clients are not published: they did not fail. Those
// that wait for their delay are published first, since their clients did.
func (b *Broker) Close(ctx context.Context) {
	b.closing.Do(func() {
		stopped := b.timers.Now()
		b.stop()
		b.drain(ctx)
		b.saveAll(stopped)
	})
}

func (b *Broker) stop() {
	b.stopSweeper()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	b.timers.Close()
	for _, l := range b.listeners {
		_ = l.Close()
	}
	for _, s := range b.sessions {
		b.publishWillLocked(s)
	}
}

func (b *Broker) drain(ctx context.Context) {
	// All stay until all are served, since a client may yet publish to another.
	for poll := time.NewTicker(5 * time.Millisecond); b.owing() && ctx.Err() == nil; {
		<-poll.C
	}
	for _, c := range b.connections() {
		c.end(Shutdown, packets.ErrServerShuttingDown)
	}
	b.wg.Wait()
}

func (b *Broker) owing() bool {
	return slices.ContainsFunc(b.connections(), (*conn).owed)
}

func (b *Broker) connections() []*conn {
	b.mu.Lock()
	defer b.mu.Unlock()
	conns := make([]*conn, 0, len(b.conns))
	for c := range b.conns {
		conns = append(conns, c)
	}
	return conns
}

package broker

import (
	"cmp"
	"context"
	"iter"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// drainInterval is how often Close looks whether all messages have been delivered.
const drainInterval = 5 * time.Millisecond

// Config is what a broker is made from. Only Queues, Observe, OnRefusal, CatchingUp and Lenient are optional.
type Config struct {
	Handler  Handler
	Feed     Feed
	Retained Store        // Retained keeps the retained messages that clients publish.
	Sessions DurableStore // Sessions keeps the sessions that outlive their connection.
	Limits   Limits
	Log      *slog.Logger

	// Queues takes the messages above QoS 0 that wait for those sessions, and their QoS 2
	// state. Without it they wait in memory, and reach Sessions only at [Broker.Close].
	// The caller closes it after the broker. See also [SessionValueFromBackup].
	Queues QueueLog

	// ParkIdle lets idle connections wait without a goroutine or a buffer, on Linux. The Handler
	// must then end a connection with [Broker.Kick]: the broker would not notice it closing Client.Conn.
	ParkIdle bool

	// Observe sees each message that clients or [Broker.Amend] publish, wills
	// too, as it is passed on. It must be quick and must not call the broker.
	Observe func(*Message)

	// OnRefusal is told of each thing that a client is refused, and of each connection that is
	// closed for a fault or a lost right. It may be called from several goroutines at once and
	// under the broker's locks, so it must be quick and must not call the broker.
	OnRefusal func(Refused)

	// CatchingUp reports whether the process has just been stalled, and so may not have
	// read all that clients have sent. Meanwhile no connection times out, no session
	// expires and no delayed will is published. It must be quick.
	CatchingUp func() bool

	// Lenient reports whether to admit a client as Mosquitto would. A session then passes to
	// any user, who is sent what it may read of the queue. A will on a topic that no client
	// may publish to is dropped, and does not refuse the CONNECT. It must be quick.
	Lenient func() bool
}

// A Broker serves MQTT clients. Its methods are safe for concurrent use.
type Broker struct {
	acceptor *acceptor
	sessions *sessionTable
	router   *router
	retained *retainedStore
	saver    *saver
	journal  *journal // journal is nil if there is no QueueLog.
	feed     Feed
	counters *counters
	closing  sync.Once
	stopping chan struct{} // stopping is closed when Close begins.
}

// Stats is a broker's state at one moment. Its counters start at [New].
type Stats struct {
	Connections int    // Connections counts the clients that are connected.
	Sessions    int    // Sessions counts sessions with a connection and without.
	Received    uint64 // Received counts messages from clients.
	Sent        uint64 // Sent counts messages to clients.
	Dropped     uint64 // Dropped counts messages that did not fit a subscriber's queue, or were taken from it.
	Throttled   uint64 // Throttled counts messages from clients that had to wait for MaxPublishRate.
	Refusals    map[Refusal]uint64
}

// counters holds the numbers of Stats that several parts add to.
type counters struct {
	received, sent, dropped, throttled atomic.Uint64
	refusals                           *refusalCounts
}

// New returns a broker that has its stored sessions, and no listener yet. A
// session that cannot be read, or is past the Limits, is dropped and logged.
func New(cfg Config) (*Broker, error) {
	if cfg.CatchingUp == nil {
		cfg.CatchingUp = func() bool { return false }
	}
	if cfg.Lenient == nil {
		cfg.Lenient = func() bool { return false }
	}
	limits, refusals := &cfg.Limits, newRefusalCounts(cfg.OnRefusal)
	counters := &counters{refusals: refusals}
	retained, budget := newRetainedStore(cfg.Retained, limits), newQueueBudget(limits)
	router := &router{feedRoot: cfg.Feed.Root(), retained: retained, budget: budget, observe: cfg.Observe}
	var journal *journal
	if cfg.Queues != nil {
		journal = newJournal(cfg.Queues, budget, max(cmp.Or(limits.MaxStoredBytes, DefaultLimits().MaxStoredBytes), minStoredBytes))
	}
	sessions := newSessionTable(limits, cfg.CatchingUp, router, refusals, &sessionDeps{
		index: router, retained: retained, feed: cfg.Feed, store: cfg.Sessions,
		budget: budget, journal: journal, limits: limits, counters: counters, log: cfg.Log,
	})
	loader := &loader{store: cfg.Sessions, feed: cfg.Feed, sessions: sessions, journal: journal, limits: limits, log: cfg.Log}
	if err := loader.load(); err != nil {
		retained.stopSweeping()
		return nil, err
	}
	if journal != nil {
		journal.start()
	}

	pending := newPendingConns(limits, cfg.Log)
	stopping := make(chan struct{})
	handshaker := &handshaker{
		handler: cfg.Handler, pending: pending, sessions: sessions, router: router, limits: limits, stopping: stopping, lenient: cfg.Lenient,
		dispatching: &dispatcherDeps{sessions: sessions, router: router, limits: limits, counters: counters},
	}
	return &Broker{
		acceptor: newAcceptor(handshaker.handshake, pending, newConnDeps(&cfg, refusals, &budget.transit)),
		sessions: sessions,
		router:   router,
		retained: retained,
		saver:    &saver{store: cfg.Sessions, feed: cfg.Feed, limits: limits},
		journal:  journal,
		feed:     cfg.Feed,
		counters: counters,
		stopping: stopping,
	}, nil
}

// Serve accepts clients on l, in the background, until [Broker.Close] closes it.
func (b *Broker) Serve(l net.Listener) { b.acceptor.serve(l) }

// Publish passes on a message that comes from no client.
func (b *Broker) Publish(m *Message) error {
	if err := b.router.checkTopic(m.Topic); err != nil {
		return err
	}
	return b.router.publish(m, nil)
}

// Amend shows change the payload that is retained on a topic, which is empty if
// there is none. If change returns a different payload, that is published and
// retained at QoS 1, and no client's message comes in between. Change must not
// call the broker.
func (b *Broker) Amend(topic string, change func(payload []byte) []byte) error {
	if err := b.router.checkTopic(topic); err != nil {
		return err
	}
	return b.router.amend(topic, change)
}

// Retained yields the retained messages outside the Feed.
func (b *Broker) Retained() iter.Seq[*Message] { return b.retained.all() }

// Recheck asks the Peer of each session whether it is still allowed to be there.
func (b *Broker) Recheck() { b.sessions.recheck() }

// Kick closes the connection that has a client id, and reports whether there was one.
// Its session stays, and its will is published as after a lost connection.
func (b *Broker) Kick(clientID string) bool { return b.sessions.kick(clientID) }

// Stats returns the broker's counters.
func (b *Broker) Stats() Stats {
	connections, sessions := b.sessions.size()
	return Stats{
		Connections: connections,
		Sessions:    sessions,
		Received:    b.counters.received.Load(),
		Sent:        b.counters.sent.Load(),
		Dropped:     b.counters.dropped.Load(),
		Throttled:   b.counters.throttled.Load(),
		Refusals:    b.counters.refusals.snapshot(),
	}
}

// Lag returns how far, in the Feed's Seq, the slowest connected subscriber has
// yet to read.
func (b *Broker) Lag() (lag uint64) {
	head := b.feed.Head()
	for _, s := range b.sessions.connected() {
		lag = max(lag, s.feedLag(head))
	}
	return lag
}

// Close stops listening, lets each client read its remaining messages until ctx
// ends, closes the connections, and puts the sessions' messages in the QueueLog
// or in their store, which the caller has to commit. Later calls only wait for the first.
//
// Every will is published first, without its delay, since no client's connection outlives
// the broker. A client whose will has been published can publish nothing more.
func (b *Broker) Close(ctx context.Context) {
	b.closing.Do(func() {
		close(b.stopping)
		b.acceptor.closeListeners()
		b.retained.stopSweeping()
		for _, c := range b.sessions.close() {
			b.sessions.publishWillEarly(c)
		}
		b.drain(ctx)
		b.acceptor.closeConns()
		if b.journal != nil {
			b.journal.close()
		}
		b.saver.save(b.sessions.saveTerms())
	})
}

// drain waits until no client has a message to receive or acknowledge. All clients
// stay connected until then, since one may still publish to another.
func (b *Broker) drain(ctx context.Context) {
	for ctx.Err() == nil && slices.ContainsFunc(b.sessions.connected(), (*session).delivering) {
		time.Sleep(drainInterval)
	}
}

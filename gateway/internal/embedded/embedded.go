// Package embedded is the front end for the gateway's own broker. It decides who
// may connect, gives each connection a link to the engine, and passes the
// connection's messages to ingest. It also lends the broker the store's tables, and a
// log for its queues.
//
// # Guarantees
//
//   - A reconnect is no outage: a connection that takes a client id over is attached
//     before the old one's link ends.
//   - Under the rule set "roles", no user takes a client id from another user, and no
//     observer or admin takes a device's.
//   - A will is published only while its client still has the right to, and what it
//     says of a device is still true.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/access"
	"example.com/rollcall/gateway/internal/ingest"
	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/gateway/internal/refusals"
	"example.com/rollcall/internal/accounts"
	"example.com/rollcall/internal/eventlog"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
	"example.com/rollcall/storage"
)

// queueCloseTime is how long a stop waits for the log of the queues, after the broker has.
const queueCloseTime = 5 * time.Second

// Config is what a [Server] is made from.
type Config struct {
	Engine *presence.Engine
	Ingest *ingest.Ingest
	Guard  *access.Guard

	// Listeners are those of the guard's policy, in the same order.
	Listeners []net.Listener

	// Store must have [Tables]. Records are served under presence/.
	Store   *storage.Store
	Records *records.Table

	// QueueDir is the folder for the messages that wait for persistent sessions.
	QueueDir string

	Limits broker.Limits

	// TakeoverWindow is the time within which three takeovers of a client id show
	// that two clients have it. [Server.ApplyConfig] changes it.
	TakeoverWindow time.Duration

	// Observe and CatchingUp are passed on as those of [broker.Config].
	Observe    func(*broker.Message)
	CatchingUp func() bool

	Log *slog.Logger
}

// A Server is the embedded broker, joined to the engine. It is safe for concurrent use.
type Server struct {
	cfg      Config
	broker   *broker.Broker
	queues   *eventlog.Log
	clients  *clients
	refusals *refusals.Table
	sessions *durableTable
	// sentTopics counts the topics in the [sentRecords] of all connections. It is at most maxSentTopics.
	sentTopics atomic.Int64
	// stopServing is set by Serve.
	stopServing context.CancelFunc
}

// New loads the broker's sessions, and tells ingest of the status topics that the
// last run left. No client is accepted until Serve.
func New(cfg Config) (*Server, error) {
	maxStored := cmp.Or(cfg.Limits.MaxStoredBytes, broker.DefaultLimits().MaxStoredBytes)
	queues, err := eventlog.Open(eventlog.Config{
		Name: "queue log", Dir: cfg.QueueDir, MaxBytes: maxStored,
		// The broker chooses whose messages go. The log would drop anyone's, so its own limit is
		// only a last resort, beyond what a few large messages and their copies can take.
		Overdraft: maxStored + 8*int64(cfg.Limits.MaxPacketSize),
		MaxMemory: math.MaxInt, // The broker stops appending while the disk does not keep up.
		Log:       cfg.Log,
	})
	if err != nil {
		return nil, err
	}
	s := &Server{cfg: cfg, queues: queues, clients: newClients(cfg.TakeoverWindow, cfg.Log)}
	s.refusals = refusals.New(s.hasRecord)
	s.sessions = &durableTable{table: table{cfg.Store.Table(sessionsTable)}, store: cfg.Store}
	b, err := broker.New(broker.Config{
		Handler:    s,
		Feed:       presenceFeed{table{cfg.Records.Entries()}},
		Retained:   table{cfg.Store.Table(retainedTable)},
		Sessions:   s.sessions,
		Queues:     queues,
		ParkIdle:   true,
		Observe:    cfg.Observe,
		OnRefusal:  s.refusals.Record,
		CatchingUp: cfg.CatchingUp,
		Lenient:    func() bool { return cfg.Guard.Policy().Accounts.RuleSet() == accounts.Mosquitto },
		Limits:     cfg.Limits,
		Log:        cfg.Log,
	})
	if err != nil {
		s.closeQueues()
		return nil, err
	}
	s.broker = b
	if cfg.Ingest.HasSources() {
		for m := range b.Retained() {
			cfg.Ingest.Restore(m.Topic, m.Payload)
		}
	}
	return s, nil
}

// Broker returns the broker, for those who write retained messages to it.
func (s *Server) Broker() *broker.Broker { return s.broker }

// Serve accepts clients in the background.
func (s *Server) Serve() {
	serving, stop := context.WithCancel(context.Background())
	s.sessions.serving.Store(&serving)
	s.stopServing = stop
	for i, l := range s.cfg.Listeners {
		s.broker.Serve(l)
		s.cfg.Log.Info("listening", "type", s.cfg.Guard.Policy().Listeners[i].Type, "address", l.Addr().String())
	}
}

// Close gives the clients until ctx ends to read what waits for them, as
// [broker.Broker.Close] does.
func (s *Server) Close(ctx context.Context) {
	if s.stopServing != nil {
		s.stopServing()
	}
	s.broker.Close(ctx)
	s.closeQueues()
}

func (s *Server) closeQueues() {
	ctx, cancel := context.WithTimeout(context.Background(), queueCloseTime)
	defer cancel()
	s.queues.Close(ctx)
}

// ApplyConfig holds every connection to the guard's current policy, and closes
// those that are no longer allowed.
func (s *Server) ApplyConfig(takeoverWindow time.Duration) {
	s.clients.setWindow(takeoverWindow)
	s.broker.Recheck()
}

// admit returns the peer with an error too, for what is known of the client by then.
func (s *Server) admit(c broker.Client, policy *access.Policy) (*peer, error) {
	p := &peer{server: s, arrival: c.Arrival, bridge: c.Bridge, address: c.Conn.RemoteAddr().String()}
	p.identity = identity{clientID: c.ID, deviceID: c.ID, serverAssignedID: c.Assigned, listener: slices.Index(s.cfg.Listeners, c.Listener)}
	if err := wire.CheckID(c.ID); err != nil {
		return p, fmt.Errorf("%w: %w", broker.ErrBadID, err)
	}
	if err := p.logIn(c.Context, s.cfg.Guard, policy, c); err != nil {
		return p, err
	}
	p.whyTool = whyTool(&p.identity, policy, c.Will)
	if c.Will == nil {
		return p, nil
	}
	will := s.read(c.Will)
	if err := p.mayPublish(will); err != nil {
		// An observer is let in with a will that it may not publish, since the programs that
		// people watch with set one unasked. Mosquitto lets everyone in with one. Such a will
		// names no device, and is dropped when it is due.
		if p.followsMosquitto() || p.grant.Load().Role() == accounts.Observer {
			return p, nil
		}
		return p, fmt.Errorf("%w: %w", broker.ErrWill, err)
	}
	if id, named := s.cfg.Ingest.WillNames(will); named && !p.isStaff() {
		p.deviceID, p.deviceTopic, p.whyTool, p.namingWill = id, will.Topic, notATool, &will
	}
	return p, nil
}

// read finds out what m means, and keeps a bind or an unbind from being retained.
func (s *Server) read(m *broker.Message) ingest.Message {
	meaning := s.cfg.Ingest.Read(m.Topic, m.Payload)
	m.Retain = m.Retain && meaning.MayRetain()
	return meaning
}

var errSpeaksForDevice = errors.New("only the site may say whether a device is there")

// Deliver publishes a message that comes from outside the site. A bind or a status
// is refused: it would change no binding, but subscribers would believe it.
func (s *Server) Deliver(message *broker.Message) error {
	if m := s.cfg.Ingest.Read(message.Topic, message.Payload); m.ChangesBinding() || m.Status {
		return errSpeaksForDevice
	}
	return s.broker.Publish(message)
}

// Kick closes the connections that are a device, or that have its id as their client id,
// and reports whether there were any.
func (s *Server) Kick(id string) (closed bool) {
	// This call waits for a connection that is being attached, so that clientIDsOf has it.
	closed = s.broker.Kick(id)
	for _, clientID := range s.clients.clientIDsOf(id) {
		closed = s.broker.Kick(clientID) || closed
	}
	return closed
}

// QueueError returns why the queue log cannot be written, or nil.
func (s *Server) QueueError() error { return s.queues.Err() }

// FillStatus sets the parts of a status that concern listeners and clients.
func (s *Server) FillStatus(status *report.Status) {
	stats := s.broker.Stats()
	status.Broker = report.Broker{
		Connections: stats.Connections, MaxConnections: s.cfg.Limits.MaxConnections, Sessions: stats.Sessions,
		Received: stats.Received, Sent: stats.Sent, Dropped: stats.Dropped, Throttled: stats.Throttled,
		SubscriberLag: s.broker.Lag(),
	}
	// The engine's limits are listed before their first refusal, as the broker's are.
	kinds := slices.AppendSeq([]broker.Refusal{presence.SettingMaxDevices, presence.SettingMaxAttributeBytes}, maps.Keys(stats.Refusals))
	slices.Sort(kinds)
	for _, kind := range slices.Compact(kinds) {
		status.Broker.Refusals = append(status.Broker.Refusals, report.Refusal{Kind: string(kind), Count: stats.Refusals[kind]})
	}
	for i, l := range s.cfg.Guard.Policy().Listeners {
		status.Listeners = append(status.Listeners, report.Listener{Type: l.Type, Address: s.cfg.Listeners[i].Addr().String(), Anonymous: l.AllowAnonymous})
	}
	s.clients.fillStatus(status)
}

// Duplicate returns the two addresses that keep taking a client id from each
// other, or nil if none do.
func (s *Server) Duplicate(clientID string) *report.Duplicate { return s.clients.duplicate(clientID) }

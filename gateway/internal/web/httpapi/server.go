// Package httpapi serves the gateway's HTTP API, which openapi.yaml describes,
// and guards the metrics and the dashboard with it.
//
// # Guarantees
//
//   - With a password file, only /healthz and the dashboard's own files answer without a
//     login. Without one, only loopback is served. Other web sites get nothing in either case.
//   - A session ends at log out, after a time, and with its user's password or role.
//   - No answer names a device that the viewer may not see, and a confined viewer
//     learns nothing of other devices. A route refuses such a viewer unless it is marked.
//   - Each request to a route for admins is logged with its user.
//   - Connections and the work done for them are bounded, and those that stay
//     silent or do not read cannot keep /healthz from answering.
//   - An event stream ends with the current record of every device, or says
//     that it starts afresh.
//   - A backup that fails does not arrive as a complete download.
package httpapi

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"

	"example.com/rollcall/gateway/internal/refusals"
)

// Config is what a [Server] serves.
type Config struct {
	// Channels may be nil if there are none.
	Channels Channels

	Backend   Backend
	Ledger    Ledger
	Roster    Roster
	Incidents Incidents
	Calendar  Calendar

	// Sites may be nil if there are none.
	Sites ListSites

	// Refusals is what MQTT clients have been refused. Nil stands for nothing.
	Refusals *refusals.Table

	// Metrics answers /metrics, and Dashboard every path that is not the API's.
	// Either may be nil.
	Metrics, Dashboard http.Handler

	// Hosts returns globs of the gateway's own names. Pages from them may use the API, and while
	// there is no password file a request must be addressed to one or to loopback. It may be nil.
	Hosts func() []string

	// TLS is set if the listener speaks it.
	TLS bool

	Log *slog.Logger
}

// A Server answers on one listener.
type Server struct {
	cfg     Config
	routes  []route
	http    *http.Server
	conns   connections
	cancel  context.CancelFunc // cancel ends every request's context.
	serving sync.WaitGroup

	sessions   sessionTable
	cookieName func() string

	requests, streams, uptimes, outageLists, trends, backups, imports, exports, searches slots
}

// Serve answers on l, in the background, until Close.
func Serve(l net.Listener, cfg Config) *Server {
	if cfg.Log == nil {
		cfg.Log = slog.New(slog.DiscardHandler)
	}
	if cfg.Refusals == nil {
		cfg.Refusals = refusals.New(func(string) bool { return false })
	}
	ctx, cancel := context.WithCancel(context.Background())
	s := &Server{
		cfg:         cfg,
		cancel:      cancel,
		searches:    newSlots(maxSearches, "searches"),
		requests:    newSlots(maxRequests, "requests"),
		streams:     newSlots(maxStreams, "event streams"),
		uptimes:     newSlots(maxUptimes, "uptime reports"),
		outageLists: newSlots(maxOutageLists, "lists of outages"),
		trends:      newSlots(maxTrends, "trends"),
		backups:     newSlots(maxBackups, "backups"),
		imports:     newSlots(maxImports, "imports"),
		exports:     newSlots(maxExports, "exports of the roster"),
	}
	s.sessions.byKey = map[sessionKey]*session{}
	s.cookieName = sync.OnceValue(func() string { return cookieName(cfg.Backend.Status().StoreID) })
	s.serving.Go(func() { s.sessions.sweepAtReloads(ctx, cfg.Backend) })
	s.routes = s.routeTable()
	s.http = &http.Server{
		Handler:        http.HandlerFunc(s.answer),
		ReadTimeout:    readTimeout,
		WriteTimeout:   writeTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       slog.NewLogLogger(cfg.Log.Handler(), slog.LevelWarn),
		BaseContext:    func(net.Listener) context.Context { return ctx },
		ConnContext:    withConn,
		ConnState:      s.conns.track,
	}
	s.serving.Go(func() {
		if err := s.http.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			cfg.Log.Error("HTTP listener failed", "error", err)
		}
	})
	return s
}

// Close closes the listener, cuts off streams and answers under way, and waits
// for their handlers. After it the backend is not called.
func (s *Server) Close() {
	// The connections close before the contexts end, so that an answer cut short does not look complete.
	_ = s.http.Close() // A listener that fails to close is of no more use either.
	s.cancel()
	s.serving.Wait()
	s.conns.open.Wait()
}

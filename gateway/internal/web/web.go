// Package web serves the HTTP API, the dashboard and the metrics, from the other
// parts of the gateway. Lists and counts come from the committed records. Only
// questions about one device, and the pool's counters, go to the engine.
package web

import (
	"io"
	"log/slog"
	"net"
	"net/url"
	"time"

	"example.com/rollcall/gateway/internal/access"
	"example.com/rollcall/gateway/internal/incidents"
	"example.com/rollcall/gateway/internal/maintenance"
	"example.com/rollcall/gateway/internal/notify"
	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/gateway/internal/refusals"
	"example.com/rollcall/gateway/internal/roster"
	"example.com/rollcall/gateway/internal/uptime"
	"example.com/rollcall/gateway/internal/web/dashboard"
	"example.com/rollcall/gateway/internal/web/httpapi"
	"example.com/rollcall/gateway/internal/web/metrics"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/storage"
)

// Config holds the parts that answers are made from.
type Config struct {
	Started time.Time
	Guard   *access.Guard
	Store   *storage.Store
	Records records.Records
	Engine  *presence.Engine
	Roster  *roster.Roster
	Ledger  *uptime.Ledger
	Metrics *metrics.Metrics
	Clients Clients

	// StatusTopic returns where a device's firmware says whether it is online, or "".
	StatusTopic func(id string) string

	UnknownPayloads UnknownPayloads

	// Uplink returns the state of the uplink. It is nil if that is off.
	Uplink func() report.Uplink

	Notifier  *notify.Notifier
	Incidents *incidents.Tracker
	Calendar  *maintenance.Calendar

	// Remotes returns the state of each remote. Sites lists the sites without their counts, or returns nil if that source is off.
	Remotes func() []report.Remote
	Sites   func() []report.Site

	// Backup writes a zip archive.
	Backup func(io.Writer) error

	Log *slog.Logger
}

// Clients is the broker's side of the answers.
type Clients interface {
	// FillStatus sets the parts of a status that concern listeners and clients.
	FillStatus(*report.Status)

	// Kick closes a device's connections, and reports whether it had any.
	Kick(id string) bool

	// Refusals returns what clients have been refused.
	Refusals() *refusals.Table

	// QueueError returns why the queue log cannot be written, or nil.
	QueueError() error

	// Duplicate returns who keeps taking a client id from whom, or nil.
	Duplicate(clientID string) *report.Duplicate
}

// UnknownPayloads knows the payloads on status topics that no source understands.
type UnknownPayloads interface {
	// FillStatus sets their count and their list.
	FillStatus(*report.Status)

	// Of returns a device's latest, or nil.
	Of(id string) *report.UnknownPayload
}

// Serve answers on l in the background. The function that it returns closes l, cuts
// off the answers under way, and waits for their handlers.
func Serve(l net.Listener, cfg Config) (stop func()) {
	b, secure := backend{cfg}, cfg.Guard.Policy().HTTP.TLS.CertFile != ""
	server := httpapi.Serve(l, httpapi.Config{
		Incidents: cfg.Incidents, Calendar: cfg.Calendar,
		Backend: b, Ledger: cfg.Ledger, Channels: cfg.Notifier, Roster: cfg.Roster, Metrics: cfg.Metrics.Handler(b.Status), Dashboard: dashboard.Handler(), Log: cfg.Log,
		Sites:    b.listSites,
		Refusals: cfg.Clients.Refusals(),
		TLS:      secure,
		Hosts:    func() []string { return cfg.Guard.Policy().HTTPHosts },
	})
	u := url.URL{Scheme: "http", Host: l.Addr().String()}
	if secure {
		u.Scheme = "https"
	}
	cfg.Log.Info("serving the dashboard and the API", "url", u.String())
	return server.Close
}

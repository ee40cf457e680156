// Package remote is the front end for someone else's broker. It reads that broker as an ordinary
// client, and passes its messages to ingest.
//
// # Guarantees
//
//   - Nothing is written there, unless Publish is set, and then only presence/<id>.
//   - A retained message is a state, and no sign of life.
//   - A device that is heard after its offline message is reporting again, unless a hub speaks for it.
//   - While the broker cannot be reached its devices read remote_lost, and their heartbeats and leases stand still.
//   - A device's absence from a replay is never taken for offline.
//   - A replay that is cut short is asked for again, and reported if it stays so.
//   - A refused login or subscription is reported, and tried again.
package remote

import (
	"context"
	"log/slog"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"

	"example.com/rollcall/gateway/internal/ingest"
	"example.com/rollcall/gateway/internal/mqttclient"
	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/gateway/internal/sources"
	"example.com/rollcall/internal/report"
)

// Config is what a [Remote] is made from.
type Config struct {
	Name string
	URLs []*url.URL

	// Client has the protocol, the client id and the login.
	Client mqttclient.Options

	Sources *sources.Set
	// Sites turns the source "sites" on, for those whose name fits one of Match, or else for all.
	Sites bool
	Match []string

	IDPrefix string

	// Publish keeps presence/<id> on the broker, for the devices that are read from it.
	Publish bool

	Ingest  *ingest.Ingest
	Records *records.Table
	Log     *slog.Logger
}

// A Remote keeps the engine in step with one broker. It is safe for concurrent use.
type Remote struct {
	cfg  Config
	log  *slog.Logger
	link *mqttclient.Link
	// current is the address that was last connected to, or else the first.
	current atomic.Pointer[url.URL]

	// stopping ends when Close is called.
	stopping context.Context
	stop     context.CancelFunc
	running  sync.WaitGroup

	// sites is nil unless that source is on.
	sites *ingest.Sites
	// devices is used under the lock of the current session.
	devices *ingest.Remote

	// These two are handed from each session to the next.
	// patient is set once the broker has left a request unanswered, as Mosquitto does during a long replay.
	patient bool
	// written holds the ids whose record has been published there, and has not been cleared since.
	written map[string]struct{}

	received, rejected, published atomic.Uint64

	mu       sync.Mutex
	caughtUp bool
	// refused and cutShort hold topic filters of the current connection.
	refused, cutShort []string
}

// New returns a remote that does not connect until Start. Make all of a gateway's remotes before
// starting any, since a device whose remote is not among them is free for another to take.
func New(cfg Config) *Remote {
	r := &Remote{cfg: cfg, log: cfg.Log.With("remote", cfg.Name), written: map[string]struct{}{}}
	r.link = mqttclient.NewLink("remote", cfg.URLs, r.log)
	r.current.Store(cfg.URLs[0])
	r.stopping, r.stop = context.WithCancel(context.Background())
	r.devices = cfg.Ingest.ForRemote(cfg.Name, cfg.Sources, cfg.IDPrefix)
	if cfg.Sites {
		r.sites = cfg.Ingest.ForSites(ingest.SitesConfig{Remote: cfg.Name, IDPrefix: cfg.IDPrefix, Match: cfg.Match, Log: r.log})
	}
	return r
}

// Start connects in the background.
func (r *Remote) Start() { r.running.Go(func() { r.link.Run(r.stopping, r.runSession) }) }

// Close disconnects. Under Publish it first sends the records that are committed, for up to 3 s.
// Close the engine first, so that the devices read shutdown and not remote_lost.
func (r *Remote) Close() {
	r.stop()
	r.running.Wait()
}

// Sites returns the reader of the broker's sites, or nil if that source is off.
func (r *Remote) Sites() *ingest.Sites { return r.sites }

// Status returns the remote's state, and counts its devices by the committed records.
func (r *Remote) Status() report.Remote {
	link := r.link.Status()
	s := report.Remote{
		Name: r.cfg.Name, URL: link.URL, Connected: link.Connected, Since: link.Since, Error: link.Error,
		Sources:  append([]report.SourceCount{}, r.devices.Sources()...),
		Received: r.received.Load(), Rejected: r.rejected.Load(), Published: r.published.Load(),
	}
	atSites := report.SourceCount{Source: sources.Sites}
	for origin, counts := range r.cfg.Records.CensusByOrigin() {
		if origin.Remote != r.cfg.Name {
			continue
		}
		s.Add(counts)
		if origin.Site != "" {
			atSites.Devices += counts.Devices
		}
	}
	if atSites.Devices > 0 {
		s.Sources = append(s.Sources, atSites)
		slices.SortStableFunc(s.Sources, func(a, b report.SourceCount) int { return b.Devices - a.Devices })
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	s.CaughtUp, s.Refused, s.CutShort = r.caughtUp, firstOf(r.refused), firstOf(r.cutShort)
	return s
}

// firstOf returns a copy of as many filters as a status lists, which is never nil.
func firstOf(filters []string) []string {
	return append([]string{}, filters[:min(len(filters), report.MaxListed)]...)
}

// update changes the fields that the lock guards.
func (r *Remote) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

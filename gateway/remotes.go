package gateway

import (
	"context"
	"fmt"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/ingest"
	"example.com/rollcall/gateway/internal/remote"
	"example.com/rollcall/gateway/internal/sources"
	"example.com/rollcall/internal/report"
)

type (
	// A Remote is someone else's broker, which the gateway reads as a client.
	Remote = config.Remote
	// Globs is a list of globs.
	Globs = config.Globs
	// A RemoteStatus is the state of a [Remote], as the API's status has it.
	RemoteStatus = report.Remote
	// Findings are the status topics on a remote that no source reads, and the sources that would.
	Findings = remote.Findings
)

// Presets returns the names of the built-in sources for firmware.
func Presets() []string { return sources.Presets() }

// Remotes returns the state of each remote, in the order of the config.
func (g *Gateway) Remotes() []RemoteStatus { return g.parts.remoteStatuses() }

// Survey reads all that a remote retains, for some seconds, and looks for status topics that no source reads.
func (g *Gateway) Survey(ctx context.Context, name string) (Findings, error) {
	for i, r := range g.parts.cfg.Remotes {
		if r.Name == name {
			return g.parts.remotes[i].Survey(ctx)
		}
	}
	return Findings{}, fmt.Errorf("no remote has the name %q", name)
}

// openRemotes makes the remotes, and reads what the sites have left on the gateway's own broker.
func (p *parts) openRemotes() error {
	all, err := config.ForRemotes(p.cfg, p.store.ID())
	if err != nil {
		return err
	}
	for _, cfg := range all {
		cfg.Ingest, cfg.Records, cfg.Log = p.ingest, p.records.Table, p.log
		p.remotes = append(p.remotes, remote.New(cfg))
	}
	if !config.ReadsOwnSites(p.cfg) {
		return nil
	}
	p.ownSites = p.ingest.ForSites(ingest.SitesConfig{Log: p.log})
	// The statuses go first, since they say which database the records are from.
	for _, wantsStatuses := range []bool{true, false} {
		for m := range p.server.Broker().Retained() {
			if ingest.IsSiteStatus(m.Topic) == wantsStatuses {
				p.applyToOwnSites(m.Topic, m.Payload, true)
			}
		}
	}
	p.ownSites.Replayed()
	return nil
}

func (p *parts) observeSites(m *broker.Message) {
	if p.ownSites != nil {
		p.applyToOwnSites(m.Topic, m.Payload, false)
	}
}

func (p *parts) applyToOwnSites(topic string, payload []byte, retained bool) {
	if err := p.ownSites.Apply(topic, payload, retained); err != nil {
		p.log.Warn("cannot use a message of a site", "topic", topic, "error", err)
	}
}

func (p *parts) startRemotes() {
	for _, r := range p.remotes {
		r.Start()
		p.afterEngine = append(p.afterEngine, r.Close)
	}
}

func (p *parts) remoteStatuses() (all []report.Remote) {
	for _, r := range p.remotes {
		all = append(all, r.Status())
	}
	return all
}

// sites lists the sites of every broker, without their counts. It returns nil if the source is off everywhere.
func (p *parts) sites() (all []report.Site) {
	readers := []*ingest.Sites{p.ownSites}
	for _, r := range p.remotes {
		readers = append(readers, r.Sites())
	}
	for _, reader := range readers {
		if reader != nil {
			all = append(append([]report.Site{}, all...), reader.List()...)
		}
	}
	return all
}

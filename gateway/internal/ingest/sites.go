package ingest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/internal/glob"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

// maxSites caps the sites of one broker. The messages of further ones are refused.
const maxSites = 10_000

// SiteStatusFilter matches the status of every site.
const SiteStatusFilter = wire.SitesRoot + "/+/status"

var errTooManySites = fmt.Errorf("there are %d sites already", maxSites)

// SitesConfig says which sites are read, and from where.
type SitesConfig struct {
	// Remote is empty for the gateway's own broker.
	Remote string
	// IDPrefix goes before each site's name, and so before its devices' ids.
	IDPrefix string
	// Match holds globs on the sites' names. Without any, every site is read.
	Match []string
	Log   *slog.Logger
}

// Sites applies what uplinks write under sites/ on one broker. The topic alone says which site
// and which device a message is about, so that broker's access control decides who speaks for
// a site. It is safe for concurrent use.
type Sites struct {
	cfg    SitesConfig
	engine *presence.Engine

	// mu is taken before the engine's lock.
	mu sync.Mutex
	// byName is keyed by the name in the topic, which lacks the prefix.
	byName map[string]*site
}

// ForSites returns the reader of a broker's sites, which knows those of earlier runs.
func (in *Ingest) ForSites(cfg SitesConfig) *Sites {
	s := &Sites{cfg: cfg, engine: in.engine, byName: map[string]*site{}}
	for _, o := range in.engine.Origins() {
		if name, ok := strings.CutPrefix(o.Site, cfg.IDPrefix); ok && o.Remote == cfg.Remote && s.reads(name) {
			s.addLocked(name)
		}
	}
	return s
}

func (s *Sites) reads(name string) bool {
	return wire.IsSiteName(name) && (len(s.cfg.Match) == 0 || glob.MatchAny(s.cfg.Match, name))
}

func (s *Sites) addLocked(name string) *site {
	name = strings.Clone(name)
	origin := wire.Origin{Remote: s.cfg.Remote, Site: s.cfg.IDPrefix + name}
	s.byName[name] = &site{name: origin, origin: s.engine.Origin(origin), log: s.cfg.Log, state: report.SiteUnknown, since: time.Now()}
	return s.byName[name]
}

// splitSiteTopic returns the site of a status or of a record and, for a record, the level that names its device.
func splitSiteTopic(topic string) (name, level string, ok bool) {
	rest, ok := strings.CutPrefix(topic, wire.SitesRoot+"/")
	name, rest, _ = strings.Cut(rest, "/")
	level, isRecord := strings.CutPrefix(rest, wire.PresenceRoot+"/")
	if isRecord {
		return name, level, ok && level != "" && !strings.Contains(level, "/")
	}
	return name, "", ok && rest == "status"
}

// IsSiteTopic reports whether a topic is that of a site's status or of one of its records.
func IsSiteTopic(topic string) bool {
	_, _, ok := splitSiteTopic(topic)
	return ok
}

// IsSiteStatus reports whether a topic is that of a site's status.
func IsSiteStatus(topic string) bool {
	_, level, ok := splitSiteTopic(topic)
	return ok && level == ""
}

// Apply applies a message on any topic. The error says why a status or a record was refused.
func (s *Sites) Apply(topic string, payload []byte, retained bool) error {
	name, level, ok := splitSiteTopic(topic)
	if !ok || !s.reads(name) {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	st := s.byName[name]
	switch {
	case st != nil:
	case len(payload) == 0:
		return nil
	case len(s.byName) >= maxSites:
		return errTooManySites
	default:
		st = s.addLocked(name)
	}
	var err error
	if level == "" {
		err = s.applyStatusLocked(st, payload, retained)
	} else {
		err = s.applyRecordLocked(st, level, payload, retained)
	}
	s.dropIfGoneLocked(name)
	if errors.Is(err, presence.ErrConflict) || errors.Is(err, presence.ErrStopped) {
		return nil
	}
	return err
}

func (s *Sites) applyStatusLocked(st *site, payload []byte, retained bool) error {
	if len(payload) == 0 {
		st.loseStatus()
		return nil
	}
	var status struct {
		wire.SiteStatus
		Reason string `json:"reason"` // A later release may know more reasons.
	}
	if err := json.Unmarshal(payload, &status); err != nil || len(status.StoreID) > wire.MaxID {
		return errors.New("the payload is not a site's status")
	}
	_ = status.SiteStatus.Reason.UnmarshalText([]byte(status.Reason))
	if retained && s.cfg.Remote == "" {
		// Our own broker has just started, so no site is connected to it, whatever it last said.
		status.Online = false
	}
	st.setStatus(status.SiteStatus, retained)
	return nil
}

func (s *Sites) applyRecordLocked(st *site, level string, payload []byte, retained bool) error {
	local, err := wire.UnescapeFromAnyBroker(level)
	id := st.name.Site + "/" + local
	if err != nil || wire.CheckID(id) != nil {
		return fmt.Errorf("with its site's name, the id is not UTF-8 text of at most %d bytes", wire.MaxID)
	}
	if len(payload) == 0 {
		st.forget(id)
		return nil
	}
	r, err := parseSiteRecord(payload)
	if err != nil {
		return err
	}
	hub := ""
	if r.Via != "" && wire.CheckID(st.name.Site+"/"+r.Via) == nil {
		hub = st.name.Site + "/" + r.Via
	}
	r.Device, r.Via, r.Labels = id, cmp.Or(hub, s.cfg.Remote), wire.SiteLabels(st.name.Site, r.Labels)
	return st.setRecord(r, retained)
}

// parseSiteRecord holds a record to the limits that the gateway's own have.
func parseSiteRecord(payload []byte) (wire.Record, error) {
	var r struct {
		IsReporting *bool           `json:"isReporting"`
		IsBound     bool            `json:"isBound"`
		Reason      string          `json:"reason"`
		Seq         uint64          `json:"seq"`
		Via         string          `json:"via"`
		Attributes  json.RawMessage `json:"attributes"`
		Flapping    bool            `json:"flapping"`
		Name        string          `json:"name"`
		Labels      wire.Labels     `json:"labels"`
		Retired     bool            `json:"retired"`
	}
	if err := json.Unmarshal(payload, &r); err != nil {
		return wire.Record{}, fmt.Errorf("the payload is not a record: %w", err)
	}
	if r.IsReporting == nil {
		return wire.Record{}, errors.New("the record lacks isReporting")
	}
	if err := wire.CheckText(r.Name); err != nil {
		return wire.Record{}, fmt.Errorf("the record's name %w", err)
	}
	record := wire.Record{
		IsReporting: *r.IsReporting, IsBound: r.IsBound, Seq: r.Seq, Via: r.Via, Flapping: r.Flapping,
		Listing: wire.Listing{Name: r.Name, Labels: r.Labels, Retired: r.Retired},
	}
	// A later release may know more reasons, and the state still counts.
	if err := record.Reason.UnmarshalText([]byte(r.Reason)); err != nil && !record.IsReporting {
		record.Reason = wire.Unbound
	}
	var err error
	record.Attributes, err = wire.ParseAttributes(r.Attributes)
	return record, err
}

// dropIfGoneLocked drops a site that has neither a status nor a device.
func (s *Sites) dropIfGoneLocked(name string) {
	if st := s.byName[name]; !st.hasStatus && st.origin.Release() {
		delete(s.byName, name)
	}
}

// Replayed says that the broker has sent the statuses that it retains. A site without one is not online.
func (s *Sites) Replayed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, st := range s.byName {
		if !st.hasStatus {
			st.loseStatus()
			s.dropIfGoneLocked(name)
		}
	}
}

// Lost says that the connection to the remote has ended, or could not be made.
func (s *Sites) Lost() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, st := range s.byName {
		st.loseRemote()
	}
}

// Filters returns the topic filter of the records of each site that has a status.
func (s *Sites) Filters() (filters []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, st := range s.byName {
		if st.hasStatus {
			filters = append(filters, wire.SitesRoot+"/"+name+"/"+wire.PresenceRoot+"/+")
		}
	}
	return filters
}

// HasAll reports whether a filter is one of [Sites.Filters], and its site's status counts no more records than have come.
func (s *Sites) HasAll(filter string) bool {
	name, level, ok := splitSiteTopic(filter)
	s.mu.Lock()
	defer s.mu.Unlock()
	st := s.byName[name]
	return ok && level != "" && st != nil && st.status.Devices != nil && st.confirmed >= *st.status.Devices
}

// List returns the sites in any order, without their counts.
func (s *Sites) List() (sites []report.Site) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, st := range s.byName {
		sites = append(sites, st.report())
	}
	return sites
}

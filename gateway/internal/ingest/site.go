package ingest

import (
	"log/slog"
	"time"

	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

// A site is what one uplink has said. The lock of [Sites] guards it.
type site struct {
	name   wire.Origin
	origin *presence.Origin
	log    *slog.Logger

	// status is the last one. It has come on this connection if hasStatus is set, and as a live message if statusIsLive is.
	status                  wire.SiteStatus
	hasStatus, statusIsLive bool

	// state is never [report.SiteCatchingUp].
	state              string
	since, lastContact time.Time

	// records has an entry for each device of which a record has come in this run, under the status's store id.
	records map[string]siteRecord
	// connection numbers the current connection to the remote.
	connection uint32
	// confirmed counts the records that have come on this connection, and latest is the highest seq in records.
	confirmed int
	latest    uint64
	// swept is set once this connection has shown which devices the site no longer has.
	swept bool
}

type siteRecord struct {
	seq        uint64
	connection uint32
	// doubtful is set for a retained record that may be from an earlier database of the site.
	// A live record then replaces it, even with a lower seq.
	doubtful bool
}

func (s *site) setStatus(status wire.SiteStatus, retained bool) {
	if retained && s.statusIsLive {
		return // Some brokers replay what a live message has replaced.
	}
	if status.StoreID != s.status.StoreID {
		s.records, s.confirmed, s.latest, s.swept = nil, 0, 0, false
	}
	s.status, s.hasStatus, s.statusIsLive = status, true, !retained
	if status.Online {
		s.setState(report.SiteOnline)
	} else {
		s.setState(report.SiteOffline)
	}
	s.sweep()
}

func (s *site) loseStatus() {
	s.status, s.hasStatus = wire.SiteStatus{StoreID: s.status.StoreID}, false
	s.setState(report.SiteOffline)
}

func (s *site) loseRemote() {
	s.hasStatus, s.statusIsLive, s.confirmed, s.swept = false, false, 0, false
	s.connection++
	s.setState(report.SiteUnknown)
	s.origin.Hide(wire.RemoteLost) // A site begins as unknown, with its devices as the last run left them.
}

func (s *site) setState(state string) {
	was := s.state
	if state == was {
		return
	}
	s.state, s.since = state, time.Now()
	if was == report.SiteOnline {
		s.lastContact = s.since
	}
	switch state {
	case report.SiteOnline:
		s.log.Info("site is online", "site", s.name.Site)
		s.origin.Reveal()
	case report.SiteOffline:
		s.log.Warn("site is not online", "site", s.name.Site)
		s.origin.Hide(wire.SiteLost)
	}
}

// setRecord mirrors a record, unless a later one has come under the same store id.
func (s *site) setRecord(r wire.Record, retained bool) error {
	if !s.hasStatus {
		s.loseStatus()
	}
	held, known := s.records[r.Device]
	isOld := known && r.Seq <= held.seq && (retained || !held.doubtful)
	if !isOld || !s.origin.Confirm(r.Device) {
		if err := s.origin.Mirror(r, !retained); err != nil {
			return err
		}
		// A site that has caught up has replaced all the records of its earlier database.
		held.seq, held.doubtful = r.Seq, retained && !s.status.CaughtUp
	}
	if !known || held.connection != s.connection {
		s.confirmed++
	}
	if s.records == nil {
		s.records = map[string]siteRecord{}
	}
	held.connection, s.latest = s.connection, max(s.latest, r.Seq)
	s.records[r.Device] = held
	s.sweep()
	return nil
}

func (s *site) forget(id string) {
	if held, known := s.records[id]; known && held.connection == s.connection {
		s.confirmed--
	}
	delete(s.records, id)
	s.origin.Drop(id)
}

// sweep drops the devices whose deletion the gateway has missed. A replay may be cut short, so a device's absence
// from it counts only once as many records have come as the site's status says it has, and none that is newer than that status.
func (s *site) sweep() {
	st := s.status
	if s.swept || !s.hasStatus || !st.CaughtUp || st.Devices == nil || st.Seq == nil || s.confirmed != *st.Devices || s.latest > *st.Seq {
		return
	}
	s.swept = true
	s.origin.DropOthers()
	for id, held := range s.records {
		if held.connection != s.connection {
			delete(s.records, id)
		}
	}
}

func (s *site) report() report.Site {
	r := report.Site{
		Name: s.name.Site, Remote: s.name.Remote, State: s.state, StoreID: s.status.StoreID,
		Since: report.Time(s.since), LastContact: report.Time(s.lastContact),
	}
	switch s.state {
	case report.SiteOffline:
		r.Reason = s.status.Reason
	case report.SiteOnline:
		r.LastContact = report.Time(time.Now())
		if !s.status.CaughtUp {
			r.State = report.SiteCatchingUp
		}
	}
	return r
}

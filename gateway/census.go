package gateway

import (
	"cmp"
	"net"
	"slices"
	"strings"
	"time"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

// maxListed caps each list in a status.
const maxListed = 100

// A census counts the records as they change, so that asking costs no scan.
type census struct {
	total, reporting, flapping int
	reasons                    [wire.Reasons]int // of those not reporting
	outages                    map[string]outage // by hub
}

// An outage counts a hub's lost devices by the Unix second of their loss.
type outage map[int64]int

func (o outage) report(hub string) report.Outage {
	devices, latest := 0, int64(0)
	for second, n := range o {
		devices, latest = devices+n, max(latest, second)
	}
	return report.Outage{Hub: hub, Devices: devices, Since: time.Unix(latest, 0).UTC()}
}

// add counts r, or with n at -1 takes it back.
func (c *census) add(r record, n int) {
	c.total += n
	if r.flapping {
		c.flapping += n
	}
	if r.reporting {
		c.reporting += n
		return
	}
	if c.reasons[r.reason] += n; r.reason != wire.HubLost {
		return
	}
	o, second := c.outages[r.via], r.since/1000
	if o == nil {
		o = outage{}
		c.outages[r.via] = o
	}
	if o[second] += n; o[second] == 0 {
		delete(o, second)
	}
	if len(o) == 0 {
		delete(c.outages, r.via)
	}
}

func reportTime(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }

// A visit is a tool's latest connection.
type visit struct {
	report.Tool
	key string // the same for a tool's every connection
}

func (f *fleet) noteToolLocked(p *peer) {
	v := visit{report.Tool{Client: p.client, User: p.user, Address: p.address, Why: "ignore_clients", Time: reportTime(time.Now())}, p.client}
	if p.assigned {
		host, _, _ := net.SplitHostPort(p.address)
		v.Why, v.key = "assigned_id", "\x00"+host+" "+p.user
	}
	if p.staff() {
		v.Why = "role"
	}
	others := slices.DeleteFunc(f.tools, func(other visit) bool { return other.key == v.key })
	f.tools = slices.Insert(others[:min(len(others), maxListed-1)], 0, v)
}

// fillStatus adds what the fleet knows to s.
func (f *fleet) fillStatus(s *report.Status) {
	s.Outages, s.Duplicates, s.Tools = []report.Outage{}, []report.Duplicate{}, []report.Tool{}
	pool := f.pool.Stats()

	f.mu.Lock()
	c, limits := &f.census, f.cfg.Pool
	s.Devices = report.Census{
		Total: c.total, Max: f.cfg.Presence.MaxDevices, Reporting: c.reporting, NotReporting: c.total - c.reporting,
		Flapping: c.flapping, Reasons: map[wire.Reason]int{},
	}
	for reason, n := range c.reasons {
		if n > 0 {
			s.Devices.Reasons[wire.Reason(reason)] = n
		}
	}
	for hub, o := range c.outages {
		s.Outages = append(s.Outages, o.report(hub))
	}
	for _, p := range f.contested {
		if len(s.Duplicates) < maxListed && f.duplicateLocked(p) {
			s.Duplicates = append(s.Duplicates, p.duplicate())
		}
	}
	for _, v := range f.tools {
		v.Connected = f.peers[v.Client] != nil
		s.Tools = append(s.Tools, v.Tool)
	}
	s.Broker.StaleUnbinds, s.Broker.DuplicateIDs = f.staleUnbinds, f.duplicateIDs
	s.Pool = report.Pool{
		Workers: pool.Workers, MinWorkers: limits.MinWorkers, MaxWorkers: limits.MaxWorkers, Running: pool.Running,
		Ready: pool.Ready, MaxQueued: limits.MaxQueued,
		Blocked: pool.Blocked, MaxBlocked: limits.MaxBlocked, MaxBlockedPerDevice: limits.MaxBlockedPerDevice,
		Rejecting: f.rejecting, Completed: pool.Completed,
		Rejected: report.Rejections{
			MaxQueued: pool.RejectedQueued, MaxBlocked: pool.RejectedBlocked, MaxBlockedPerDevice: pool.RejectedPerKey,
			MaxAttributeBytes: f.rejectedBytes,
		},
	}
	f.mu.Unlock()

	slices.SortFunc(s.Duplicates, func(a, b report.Duplicate) int { return strings.Compare(a.Client, b.Client) })
	slices.SortFunc(s.Outages, func(a, b report.Outage) int { return cmp.Or(b.Devices-a.Devices, strings.Compare(a.Hub, b.Hub)) })
	s.Outages = s.Outages[:min(len(s.Outages), maxListed)]
}

func (p *peer) duplicate() report.Duplicate {
	return report.Duplicate{Client: p.client, Addresses: [2]string{p.address, p.contest.rival}}
}

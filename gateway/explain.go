package gateway

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"time"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

// explain adds to a device's committed record all that lies behind it.
func (f *fleet) explain(record wire.Record) (report.Device, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	d := f.devices[record.Device]
	if d == nil {
		return report.Device{}, false
	}
	epoch := time.Now().Add(-f.timers.Now())
	wall := func(at time.Duration) time.Time {
		if at <= f.clock.started && !d.leased() || at == 0 {
			return time.Time{}
		}
		return reportTime(epoch.Add(at))
	}
	out := report.Device{
		Record: record, Explanation: f.reasonInWordsLocked(d, record), Rule: f.describeLocked(d.rule), Bindings: d.bindings(),
		Address: d.address, LastHeard: wall(d.heard), LastEvaluated: wall(d.evaluated), Deadlines: []report.Deadline{},
	}
	for _, deadline := range d.allDeadlines() {
		if deadline.at > 0 {
			out.Deadlines = append(out.Deadlines, report.Deadline{Kind: deadline.kind, At: reportTime(epoch.Add(deadline.at))})
		}
	}
	slices.SortFunc(out.Deadlines, func(a, b report.Deadline) int { return a.At.Compare(b.At) })
	if p := cmp.Or(d.direct, f.peers[record.Device]); p != nil && f.duplicateLocked(p) {
		out.Duplicate = new(p.duplicate())
		out.Explanation += " Two clients keep taking its client id from each other."
	}
	if st := f.statusTopics[record.Device]; st != nil {
		out.StatusTopic = st.topic
	}
	return out, true
}

func (f *fleet) describeLocked(rule *Rule) report.Rule {
	out := report.Rule{
		Match: rule.Match, Strategy: string(cmp.Or(rule.Strategy, AlwaysOn)),
		Timeout: rule.Timeout.Seconds(), OfflineGrace: rule.OfflineGrace.Seconds(), TTL: rule.TTL.Seconds(),
	}
	for i := range f.cfg.Devices {
		if rule == &f.cfg.Devices[i] {
			out.Number = i + 1
		}
	}
	if u, err := url.Parse(rule.URL); err == nil {
		out.URL = (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
	}
	return out
}

func (d *device) bindings() []report.Binding {
	bindings := []report.Binding{}
	add := func(kind string, p *peer) {
		if p != nil {
			bindings = append(bindings, report.Binding{Kind: kind, Client: p.client, User: p.user, Address: p.address})
		}
	}
	add("direct", d.direct)
	add("explicit", d.holder)
	if t := d.deadlines; d.leased() {
		bindings = append(bindings, report.Binding{Kind: "lease", Client: t.owner, TTL: t.ttl.Seconds()})
	}
	return bindings
}

func (f *fleet) reasonInWordsLocked(d *device, r wire.Record) string {
	holder := "the tool that bound it"
	if r.Via != "" {
		holder = fmt.Sprintf("its hub %q", r.Via)
	}
	var words string
	switch r.Reason {
	case wire.Bound:
		words = d.bindingInWords(holder)
	case wire.Unbound:
		words = "It was declared gone, by an unbind or an offline message."
	case wire.Disconnected:
		words = "It disconnected on purpose, with an MQTT DISCONNECT."
	case wire.ConnectionLost:
		words = "Its connection broke without a DISCONNECT, as when a device restarts or something on the way closes the socket."
	case wire.KeepaliveTimeout:
		words = "It sent nothing, not even a ping, for one and a half keepalives, as when it loses power or its network."
	case wire.Kicked:
		words = "The gateway closed its connection, for breaking the protocol or a limit or for losing its rights. The log says which."
	case wire.HubLost:
		if words = "The connection of " + holder + " ended. The device itself may be fine."; f.devices[r.Via] != nil && f.devices[r.Via].direct != nil {
			words += " The hub is connected now, but has not bound it again."
		}
	case wire.LeaseExpired:
		words = "Its lease ran out: it was not heard again within its ttl."
	case wire.Silent:
		words = fmt.Sprintf("It is bound, but has not been heard within its heartbeat timeout of %v.", d.rule.Timeout)
	case wire.Strategy:
		if words = "It is bound, but its rule's web service says that it is not reporting."; r.IsReporting {
			words = "It is not bound, but its rule's web service says that it is reporting."
		}
	case wire.StrategyError:
		words = "Its rule's web service gave no usable answer, so its state is unknown. The log says what went wrong."
	case wire.Overloaded:
		words = "The gateway's pool had no room to evaluate it, so its state is unknown."
	case wire.Shutdown:
		words = "It has not come back since the gateway was stopped."
	case wire.Restart:
		words = "It has not come back since the gateway crashed, lost power or recovered its database."
	}
	if r.Flapping {
		words += fmt.Sprintf(" It is flapping: it lost its binding more than %d times in %v.", f.cfg.Presence.FlapCount, f.cfg.Presence.FlapWindow)
	}
	return words
}

func (d *device) bindingInWords(holder string) string {
	switch {
	case d.inGrace():
		return fmt.Sprintf("Its binding has ended (%v), and its offline grace is running.", d.loss)
	case d.direct != nil:
		return "It is connected."
	case d.leased():
		return fmt.Sprintf("It was heard within its lease of %v.", d.deadlines.ttl)
	}
	return "It is held by " + holder + "."
}

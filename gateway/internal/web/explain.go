package web

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/timers"
	"example.com/rollcall/internal/wire"
)

// An explanation is a device's committed record, and all that lies behind it.
type explanation struct {
	record  wire.Record
	details presence.Details
	limits  presence.Config
	clock   *timers.Clock
	// hubConnected is set if the hub that the record names has a connection now.
	hubConnected bool
	// duplicate is nil unless two clients share the device's client id.
	duplicate *report.Duplicate
	// storedHeard is when the device was last heard as far as the disk knows, or the zero time.
	storedHeard time.Time
	// mayName reports whether the viewer may be told of another device or client.
	mayName func(id string) bool
}

func (x explanation) report() report.Device {
	d := report.Device{
		Record: x.record, Explanation: x.inWords(), Rule: x.rule(), Bindings: x.bindings(), Deadlines: x.deadlines(),
		Address: x.details.Address, Duplicate: x.duplicate,
		LastHeard: cmp.Or(x.dateIfKnown(x.details.Heard), report.Time(x.storedHeard)), LastEvaluated: x.dateIfKnown(x.details.Evaluated),
	}
	d.Site = x.record.Origin.Site
	if x.mayName(x.record.Origin.Remote) {
		d.Remote = x.record.Origin.Remote
	}
	if x.hidesHub() {
		d.Record.Via = ""
	}
	if by := x.details.BoundBy; by != "" && !x.mayName(by) {
		d.Address = ""
	}
	if x.record.Listed {
		d.Roster = new(report.EntryOf(x.record.Device, x.record.Own()))
		if !x.mayName(d.Roster.Parent) {
			d.Roster.Parent = ""
		}
	}
	return d
}

func (x explanation) hidesHub() bool { return x.record.Via != "" && !x.mayName(x.record.Via) }

// date turns a time on the run clock into one on the wall clock.
func (x explanation) date(at time.Duration) time.Time {
	return report.Time(time.Now().Add(at - x.clock.Now()))
}

// dateIfKnown returns the zero time for what has not happened in this run.
func (x explanation) dateIfKnown(at time.Duration) time.Time {
	if at <= x.clock.Initial() {
		return time.Time{}
	}
	return x.date(at)
}

func (x explanation) deadlines() []report.Deadline {
	deadlines := []report.Deadline{}
	add := func(kind string, at time.Duration) {
		if at > 0 {
			deadlines = append(deadlines, report.Deadline{Kind: kind, At: x.date(at)})
		}
	}
	all := x.details.Deadlines
	add("heartbeat", all.Heartbeat)
	add("grace", all.Grace)
	add("retry", all.Retry)
	add("flapping", all.Flapping)
	add("lease", all.Lease)
	slices.SortStableFunc(deadlines, func(a, b report.Deadline) int { return a.At.Compare(b.At) })
	return deadlines
}

func (x explanation) rule() report.Rule {
	r := x.details.Rule
	rule := report.Rule{
		Number: x.details.RulePosition, Match: cmp.Or(strings.Join(r.Devices.Globs, " "), "*"), Strategy: string(r.Strategy),
		Timeout: r.Timeout.Seconds(), OfflineGrace: r.OfflineGrace.Seconds(), TTL: r.TTL.Seconds(),
	}
	rule.Labels, _ = wire.NewLabels(r.Devices.Labels...) // They come from the config, which has checked them.
	rule.URL = publicURL(r.URL)
	return rule
}

func (x explanation) bindings() []report.Binding {
	bindings := []report.Binding{}
	add := func(kind string, p *presence.Peer) {
		switch {
		case p == nil:
		case !x.mayName(p.ID):
			bindings = append(bindings, report.Binding{Kind: kind})
		default:
			bindings = append(bindings, report.Binding{Kind: kind, Client: p.Client, User: p.User, Address: p.Address})
		}
	}
	add("direct", x.details.Direct)
	add("explicit", x.details.Holder)
	if lease := x.details.Lease; lease.TTL > 0 {
		add("lease", &presence.Peer{ID: lease.Owner, Client: lease.Owner})
		bindings[len(bindings)-1].TTL = lease.TTL.Seconds()
	}
	return bindings
}

func (x explanation) inWords() string {
	words := x.reasonInWords()
	if x.record.Flapping {
		words += fmt.Sprintf(" It is flapping: it lost its binding more than %d times in %s.", x.limits.FlapCount, inWords(x.limits.FlapWindow))
	}
	if x.record.Retired {
		words += " It is retired."
	}
	if x.duplicate != nil {
		words += " Two clients keep taking its client id from each other."
	}
	return words
}

func (x explanation) reasonInWords() string {
	if words := x.originInWords(); words != "" {
		return words
	}
	switch x.record.Reason {
	case wire.Bound:
		return x.bindingInWords()
	case wire.Unbound:
		return "It was declared gone, by an unbind or an offline message."
	case wire.Disconnected:
		return "It disconnected on purpose, with an MQTT DISCONNECT."
	case wire.ConnectionLost:
		return "Its connection broke without a DISCONNECT, as when a device restarts or something on the way closes the socket."
	case wire.KeepaliveTimeout:
		return "It sent nothing, not even a ping, for one and a half keepalives, as when it loses power or its network."
	case wire.Kicked:
		return "The gateway ended its binding: an admin kicked it, or it broke the protocol or a limit, or it or its hub lost a right. The log says which."
	case wire.HubLost:
		words := "The connection of " + x.holderInWords() + " ended. The device itself may be fine."
		if x.hubConnected {
			words += " The hub is connected now, but has not bound it again."
		}
		return words
	case wire.LeaseExpired:
		return "Its lease ran out: it was not heard again within its ttl."
	case wire.Silent:
		if !x.record.IsBound {
			return "It had already fallen silent when the gateway stopped, and has not come back since."
		}
		return fmt.Sprintf("It is bound, but has not been heard within its heartbeat timeout of %s.", inWords(x.details.Rule.Timeout))
	case wire.Strategy:
		if x.record.IsReporting {
			return "It is not bound, but its rule's web service says that it is reporting."
		}
		return "It is bound, but its rule's web service says that it is not reporting."
	case wire.StrategyError:
		return "Its rule's web service gave no usable answer, so its state is unknown. The log says what went wrong."
	case wire.Overloaded:
		return "The gateway's pool had no room to evaluate it, so its state is unknown."
	case wire.Shutdown:
		return "It has not come back since the gateway was stopped."
	case wire.Restart:
		return "It has not come back since the gateway crashed, lost power or recovered its database."
	case wire.NeverSeen:
		return "It is on the roster, but has never connected or been bound."
	case wire.Blocked:
		return "An admin has blocked it, so it can neither connect nor be bound."
	}
	return ""
}

// originInWords explains the reasons that mean something else for a device of a remote or a site. It returns "" for the others.
func (x explanation) originInWords() string {
	switch origin, reason := x.record.Origin, x.record.Reason; {
	case reason == wire.RemoteLost:
		return "The broker that it is on cannot be reached, or has said nothing of it since it could not. Its state is unknown."
	case reason == wire.SiteLost:
		return "Its site is not online, or has said nothing of it since it was not. Its state is unknown."
	case reason == wire.Blocked && x.record.Blocked || x.details.Deadlines.Grace > 0:
	case origin.Site != "" && (reason == wire.Shutdown || reason == wire.Restart):
		return fmt.Sprintf("It has not come back since a %v of this gateway or of its site's.", reason)
	case origin.Site != "":
		return fmt.Sprintf("The gateway of its site %q gives the reason %v, and can explain it.", origin.Site, reason)
	case origin.Remote != "" && reason == wire.Bound && x.record.Via == origin.Remote && x.details.Lease.TTL == 0:
		return "The last word of it on its remote broker is that it is there."
	case origin.Remote != "" && reason == wire.Unbound:
		return "The last word of it on its remote broker is that it is gone. That may be its will, after a lost connection."
	}
	return ""
}

func (x explanation) bindingInWords() string {
	switch d := x.details; {
	case d.Deadlines.Grace > 0:
		return fmt.Sprintf("Its binding has ended (%v), and its offline grace is running.", d.Loss)
	case d.Direct != nil:
		return "It is connected."
	case d.Lease.TTL > 0:
		return fmt.Sprintf("It has a lease of %s, which needs no connection, and ends unless the device is heard or bound again.", inWords(d.Lease.TTL))
	}
	return "It is held by " + x.holderInWords() + "."
}

func (x explanation) holderInWords() string {
	if x.record.Via == "" {
		return "the tool that bound it"
	}
	if x.hidesHub() {
		return "its hub"
	}
	return `its hub "` + x.record.Via + `"` // With %q, the joiners that some scripts need would be escaped.
}

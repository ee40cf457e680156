package refusals

import (
	"cmp"
	"slices"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/report"
)

// A View says what a reader may be told.
type View struct {
	// Confined is set for a reader, such as a customer, who may learn nothing but of its own devices.
	Confined bool
	// Sees reports whether the reader may see a device. It is called without the table's lock.
	Sees func(id string) bool
}

// List returns the refusals that the view allows, newest first.
func (t *Table) List(v View) []report.Refused {
	return v.report(t.copyWhere(func(*entry) bool { return true }))
}

// KeepingOut returns the latest refusal that kept out or closed the client of a device. It
// returns nil if there is none that the view allows, or the client has been let in since.
func (t *Table) KeepingOut(id string, v View) *report.Refused {
	list := v.report(t.copyWhere(func(e *entry) bool {
		return (e.client == id || e.device == id) && e.endsConnection() && e.seq > t.logins[e.about()].admittedAt
	}))
	if len(list) == 0 {
		return nil
	}
	return &list[0]
}

func (k key) endsConnection() bool {
	return k.action != broker.ActionPublish && k.action != broker.ActionSubscribe && k.cause != WillDropped
}

// copyWhere calls wanted under the lock, and returns the entries that it chooses, newest first.
func (t *Table) copyWhere(wanted func(*entry) bool) (list []entry) {
	t.mu.Lock()
	for _, e := range t.entries {
		if wanted(e) {
			list = append(list, *e)
		}
	}
	t.mu.Unlock()
	slices.SortFunc(list, func(a, b entry) int { return cmp.Compare(b.seq, a.seq) })
	return list
}

// report returns the entries as the reader may see them. It joins those that differ only in
// a hidden field, since two rows that read alike would show that the field differs.
func (v View) report(entries []entry) []report.Refused {
	list, places := []report.Refused{}, map[key]int{}
	for _, e := range entries {
		if v.hides(e.client) {
			continue
		}
		v.redact(&e)
		next := e.report()
		i, seen := places[e.key]
		if !seen {
			places[e.key], list = len(list), append(list, next)
			continue
		}
		list[i].Count += next.Count
		if next.First.Before(list[i].First) {
			list[i].First = next.First
		}
	}
	return list
}

// hides reports whether the reader may not be told of an id. An empty id stands for something
// that names no device, which is hidden only from a confined reader.
func (v View) hides(id string) bool {
	if id == "" {
		return v.Confined
	}
	return !v.Sees(id)
}

func (v View) redact(e *entry) {
	// An error's text may name any of these three, and the settings of the whole gateway.
	if v.hides(e.topicDevice) {
		e.topic, e.detail = "", ""
	}
	if v.hides(e.device) {
		e.device, e.detail = "", ""
	}
	if v.hides(e.user) {
		e.user, e.detail = "", ""
	}
	if !v.Confined {
		return
	}
	e.detail = ""
	// A customer could otherwise try names with its own device's id, and read here which are users.
	if e.cause == UnknownUser || e.cause == WrongPassword && e.user == "" {
		e.cause = badCredentials
	}
}

func (e *entry) report() report.Refused {
	a := adviceFor(e.cause)
	if e.detail != "" {
		a.why += " (" + e.detail + ")"
	}
	return report.Refused{
		Client: e.client, Device: e.device, User: e.user, Address: e.address.String(),
		What: string(e.action), Topic: e.topic, Cause: string(e.cause), Why: a.why + ".", Fix: a.fix,
		Count: e.count, First: report.Time(e.first), Last: report.Time(e.last),
	}
}

//go:build unix

package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"example.com/rollcall/internal/mqtttest"
)

// These names are few, so that they often meet, and hold what a pattern could trip over.
var (
	scriptUsers     = []string{"", "", "ann", "ann", "bob", "bob", "admin", "viewer", "a/b", "a+", "a b"}
	scriptClientIDs = []string{"ann", "bob", "c1", "c2", "a", "a/b", "a%2Fb", "devices", "$x", "c#", "%u"}
	scriptRoots     = []string{"a", "a", "b", "devices", "devices", "ann", "c1", "$x", "$SYS", "$share", ""}
	scriptLevels    = []string{"a", "b", "ann", "bob", "c1", "a%2Fb", "a b", "%u", ""}
)

// A rightsScript is a broker's accounts, and what its clients then do.
type rightsScript struct {
	passwords, anonymous bool
	// acl is the first ACL file, or "" for none.
	acl   string
	steps []scriptStep
}

// A scriptStep is one thing that is done to a broker. It returns the broker's answer.
type scriptStep struct {
	name string
	do   func(*scriptRun) string
}

// A scriptWriter draws a rightsScript.
type scriptWriter struct {
	*rand.Rand
	script rightsScript
	// filters are those of the ACL files so far.
	filters []string
	// clients holds the last CONNECT of each client id that may be connected.
	clients []mqtttest.Options
	// away holds those of the clients that have left a session behind, the first to leave first.
	away []mqtttest.Options
}

func newRightsScript(seed uint64, steps int) rightsScript {
	w := &scriptWriter{Rand: rand.New(rand.NewPCG(seed, 0))}
	w.script = rightsScript{passwords: w.IntN(4) > 0}
	w.script.anonymous = !w.script.passwords || w.IntN(4) > 0
	if acl := w.aclFile(); w.IntN(10) > 0 {
		w.script.acl = acl
	}
	for len(w.script.steps) < steps {
		switch n := w.IntN(100); {
		case n < 14 || len(w.clients) < 3:
			w.connect()
		case n < 22:
			w.leave(w.IntN(len(w.clients)))
		case n == 22 && w.script.acl != "":
			acl := w.aclFile()
			w.add(func(r *scriptRun) string { return r.reload(acl) }, "reload with\n%s", acl)
		case n < 44:
			w.subscribe(pick(w, w.clients).ID)
		default:
			id, m := pick(w, w.clients), mqtttest.Message{Payload: w.payload(), QoS: pick(w, []byte{0, 1, 1, 2}), Retain: w.IntN(3) == 0}
			m.Topic = w.topic(id)
			w.add(func(r *scriptRun) string { return r.publish(id.ID, m) }, "%q publishes %+v", id.ID, m)
		}
	}
	return w.script
}

func pick[T any](w *scriptWriter, from []T) T { return from[w.IntN(len(from))] }

func (w *scriptWriter) add(do func(*scriptRun) string, format string, args ...any) {
	w.script.steps = append(w.script.steps, scriptStep{fmt.Sprintf(format, args...), do})
}

// payload is different for each step.
func (w *scriptWriter) payload() string { return fmt.Sprint(scriptPayloadPrefix, len(w.script.steps)) }

func (w *scriptWriter) connect() {
	o := mqtttest.Options{ID: pick(w, scriptClientIDs), User: pick(w, scriptUsers), Version: pick(w, versions)}
	returns := len(w.away) > 1 && w.IntN(4) > 0
	if returns {
		o.ID, o.User = w.away[0].ID, pick(w, []string{w.away[0].User, w.away[0].User, o.User})
		w.away = w.away[1:]
	}
	if o.User != "" {
		o.Password = []byte(mqtttest.PasswordOf(o.User))
	}
	if returns || w.IntN(3) > 0 {
		o = o.Resuming()
	}
	if w.IntN(2) == 0 {
		o.Will = &mqtttest.Will{Topic: w.topic(o), Payload: w.payload(), QoS: 1, Retain: w.IntN(2) == 0}
	}
	if i := slices.IndexFunc(w.clients, func(c mqtttest.Options) bool { return c.ID == o.ID }); i >= 0 && w.clients[i].Will != nil {
		w.leave(i) // Whether a takeover publishes the will is no matter of rights.
	} else if i >= 0 {
		w.clients = slices.Delete(w.clients, i, i+1)
	}
	w.clients = append(w.clients, o)
	w.add(func(r *scriptRun) string { return r.connect(o) }, "%q connects as %q over %v, resuming: %v, will: %+v", o.ID, o.User, o.Version, o.Resume, o.Will)
	w.subscribe(o.ID)
}

func (w *scriptWriter) leave(i int) {
	id, orderly := w.clients[i].ID, w.IntN(4) == 0
	if w.clients[i].Resume {
		w.away = append(w.away, w.clients[i])
	}
	w.clients = slices.Delete(w.clients, i, i+1)
	w.add(func(r *scriptRun) string { return r.leave(id, orderly) }, "%q leaves, in order: %v", id, orderly)
}

func (w *scriptWriter) subscribe(id string) {
	sub := mqtttest.Subscription{Filter: pick(w, []string{"#", "#", "$x/#", "$SYS/#", w.filter(), w.filter()}), QoS: byte(1 + w.IntN(2))}
	if strings.HasPrefix(sub.Filter, "$share") {
		sub.Filter = "#" // Which member of a group gets a message is up to the broker.
	}
	w.add(func(r *scriptRun) string { return r.subscribe(id, sub) }, "%q subscribes to %q", id, sub.Filter)
}

// aclFile has sections in any order, some of them twice, with patterns in between.
func (w *scriptWriter) aclFile() string {
	var b strings.Builder
	for section := range 4 + w.IntN(5) {
		if user := pick(w, scriptUsers); section > 0 && user != "" {
			fmt.Fprintf(&b, "user %s\n", user)
		}
		for range w.IntN(6) {
			kind, filter := "topic", w.filter()
			if w.IntN(3) == 0 {
				kind, filter = "pattern", w.filter("%u", "%u", "%c", "%c", "x%c", "%u%c")
			}
			access := pick(w, []string{"read ", "write ", "readwrite ", "readwrite  ", "deny ", ""})
			if access == "" && strings.Contains(filter, " ") {
				access = "read "
			}
			fmt.Fprintf(&b, "%s %s%s\n", kind, access, filter)
			w.filters = append(w.filters, filter)
		}
	}
	// No other line can match the markers, since none starts with their first level.
	file := "topic " + scriptMarkerRoot + "#\n" + b.String()
	for _, user := range scriptAccounts() {
		file += fmt.Sprintf("user %s\ntopic %s#\n", user, scriptMarkerRoot)
	}
	return file
}

func scriptAccounts() []string {
	return slices.DeleteFunc(slices.Compact(slices.Clone(scriptUsers)), func(user string) bool { return user == "" })
}

func (w *scriptWriter) filter(placeholders ...string) string {
	if w.IntN(8) == 0 {
		return pick(w, []string{"#", "#", "+/#", "$SYS/broker/connection/+/state"})
	}
	levels := []string{pick(w, slices.Concat(scriptRoots, placeholders, []string{"+", "+"}))}
	for range w.IntN(3) {
		levels = append(levels, pick(w, slices.Concat(scriptLevels, placeholders, placeholders, []string{"+", "+", "+"})))
	}
	if w.IntN(2) == 0 || len(levels) == 1 && levels[0] == "" {
		levels = append(levels, "#")
	}
	return strings.Join(levels, "/")
}

// topic mostly fills in a filter of the ACL file, for this client or for another.
func (w *scriptWriter) topic(o mqtttest.Options) string {
	filter := w.filter()
	if len(w.filters) > 0 && w.IntN(8) > 0 {
		filter = pick(w, w.filters[max(0, len(w.filters)-20):])
	}
	if len(w.clients) > 0 && w.IntN(3) == 0 {
		o = pick(w, w.clients)
	}
	if w.IntN(10) == 0 {
		filter = "devices/%c/#" // A role would grant this.
	}
	filter = strings.NewReplacer("%u", o.User, "%c", o.ID).Replace(filter)
	if w.IntN(3) == 0 {
		filter = strings.TrimSuffix(filter, "/#")
	}
	topic := strings.NewReplacer("+", pick(w, scriptLevels), "#", pick(w, scriptLevels)).Replace(filter)
	if topic == "" || topic == "$x" {
		// A subscription to $x/# should get what is retained on $x, but Mosquitto's search misses it.
		return topic + "/a"
	}
	return topic
}

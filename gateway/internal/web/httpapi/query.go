package httpapi

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"example.com/rollcall/internal/selector"
	"example.com/rollcall/internal/wire"
)

// These cap a parameter, and how often match, label and only may each be given. So they cap the cost of a selector.
const (
	maxValueBytes = 2 * wire.MaxID
	maxRepeats    = 64
)

// A query is a request's parameters. An empty one counts as absent.
type query struct{ url.Values }

func parseQuery(raw string, known []string) (query, error) {
	q := query{url.Values{}}
	// A pair at a time, since url.ParseQuery does not say which one is malformed.
	for pair := range strings.FieldsFuncSeq(raw, func(r rune) bool { return r == '&' }) {
		name, _, _ := strings.Cut(pair, "=")
		parsed, err := url.ParseQuery(pair)
		switch {
		case !slices.Contains(known, name):
			return q, badParam(name, "is unknown; this path takes "+cmp.Or(strings.Join(known, ", "), "none"))
		case err != nil:
			return q, badParam(name, "is not percent-encoded")
		case len(q.Values[name]) == maxRepeats:
			return q, badParam(name, "is given more than "+strconv.Itoa(maxRepeats)+" times")
		case q.Has(name) && name != "match" && name != "label" && name != "only":
			return q, badParam(name, "is given more than once")
		case len(parsed.Get(name)) > maxValueBytes:
			return q, badParam(name, "is longer than "+strconv.Itoa(maxValueBytes)+" bytes")
		}
		q.Add(name, parsed.Get(name))
	}
	return q, nil
}

func badParam(name, fault string) error {
	return refuse(http.StatusBadRequest, "parameter %q %s", name, fault)
}

// oneOf returns a parameter that is one of choices, or empty.
func (q query) oneOf(name string, choices ...string) (string, error) {
	v := q.Get(name)
	if v != "" && !slices.Contains(choices, v) {
		return "", badParam(name, "must be one of "+strings.Join(choices, ", "))
	}
	return v, nil
}

func (q query) limit(usual, most int) (int, error) {
	n, err := strconv.Atoi(cmp.Or(q.Get("limit"), strconv.Itoa(usual)))
	if err != nil || n < 1 || n > most {
		return 0, badParam("limit", "must be a number from 1 to "+strconv.Itoa(most))
	}
	return n, nil
}

// flag returns a parameter that is true or false. One without a value, as in "?replace", is true.
func (q query) flag(name string) (bool, error) {
	if !q.Has(name) {
		return false, nil
	}
	on, err := strconv.ParseBool(cmp.Or(q.Get(name), "true"))
	if err != nil {
		return false, badParam(name, "must be true or false")
	}
	return on, nil
}

// only returns the exact ids that the answer is kept to. It is empty if there is no such limit.
func (q query) only() map[string]bool {
	ids := map[string]bool{}
	for _, id := range q.Values["only"] {
		ids[id] = true
	}
	delete(ids, "")
	return ids
}

// selector returns the devices that match and label choose.
func (q query) selector() (selector.Selector, error) {
	s, err := selector.Parse(q.Values["match"], keep(q.Values["label"], func(text string) bool { return text != "" }))
	if err != nil {
		return s, badParam("label", err.Error())
	}
	return s, nil
}

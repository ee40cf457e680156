package httpapi

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"example.com/rollcall/internal/glob"
	"example.com/rollcall/internal/wire"
)

// maxValueBytes caps a parameter, and with it the cost of a glob.
const maxValueBytes = 2 * wire.MaxID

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
		case q.Has(name):
			return q, badParam(name, "is given more than once")
		case len(parsed.Get(name)) > maxValueBytes:
			return q, badParam(name, "is longer than "+strconv.Itoa(maxValueBytes)+" bytes")
		}
		q.Set(name, parsed.Get(name))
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

// matcher returns the test for the ids that fit match and that the viewer may see.
func (r *request) matcher() func(id string) bool {
	pattern := r.query.Get("match")
	return func(id string) bool { return (pattern == "" || glob.Match(pattern, id)) && r.viewer.Sees(id) }
}

// deviceID returns the device that a path is about. One that the viewer may not
// see is as good as unknown.
func (r *request) deviceID() (string, error) {
	id := r.id
	// Browsers cannot send "." or ".." in a path, however they are escaped.
	if named := r.query.Get("id"); named != "" {
		if id != "-" {
			return "", badParam("id", `needs "-" as the id in the path`)
		}
		id = named
	}
	if wire.CheckID(id) != nil || !r.viewer.Sees(id) {
		return "", ErrUnknownDevice
	}
	return id, nil
}

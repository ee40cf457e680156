package httpapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	"example.com/rollcall/gateway/internal/web/search"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

const (
	usualLimit = 100
	maxPage    = 10_000
	maxHistory = 1000
)

func (s *Server) list(w http.ResponseWriter, r *request) error {
	wanted, err := recordFilter(r, "false")
	limit, limitErr := r.query.limit(usualLimit, maxPage)
	if err := errors.Join(err, limitErr); err != nil {
		return err
	}
	var page report.Page
	for rec := range s.cfg.Backend.Records(r.query.Get("after")) {
		if err := r.Context().Err(); err != nil {
			return err
		}
		if !wanted(rec) {
			continue
		}
		if len(page.Devices) == limit {
			page.Next = page.Devices[limit-1].Device
			break
		}
		page.Devices = append(page.Devices, r.redact(rec))
	}
	return writePage(w, page)
}

// recordFilter returns the test that the query's filterParams make. It sees a record only as
// the viewer may, so a search cannot find out a hidden hub.
func recordFilter(r *request, usualRetired string) (func(wire.Record) bool, error) {
	state, stateErr := r.query.oneOf("state", "reporting", "not_reporting", "flapping")
	reason, reasonErr := r.query.oneOf("reason", reasonNames()...)
	listed, listedErr := r.query.oneOf("listed", "true", "false")
	retired, retiredErr := r.query.oneOf("retired", "true", "false", "any")
	retired = cmp.Or(retired, usualRetired)
	hub, only := r.query.Get("hub"), r.query.only()
	words, ok := search.Parse(r.query.Get("q"))
	if !ok {
		return nil, badParam("q", "has more than "+strconv.Itoa(search.MaxWords)+" words")
	}
	return func(rec wire.Record) bool {
		if len(only) > 0 && !only[rec.Device] || !r.selects(rec.Device, rec.Labels) {
			return false
		}
		rec = r.redact(rec)
		return inState(rec, state) && (reason == "" || rec.Reason.String() == reason) && (hub == "" || rec.Via == hub) &&
			(listed == "" || rec.Listed == (listed == "true")) && (retired == "any" || rec.Retired == (retired == "true")) &&
			words.Fit(rec)
	}, errors.Join(stateErr, reasonErr, listedErr, retiredErr)
}

func inState(rec wire.Record, state string) bool {
	switch state {
	case "reporting":
		return rec.IsReporting
	case "not_reporting":
		return !rec.IsReporting
	case "flapping":
		return rec.Flapping
	}
	return true
}

func reasonNames() (names []string) {
	for r := range wire.Reason(wire.Reasons) {
		names = append(names, r.String())
	}
	return names
}

// writePage encodes a record at a time. Package json would hold the whole text,
// which attributes can bring to 45 MB, for as long as the client takes.
func writePage(w http.ResponseWriter, page report.Page) error {
	w.Header().Set("Content-Type", jsonType)
	b := []byte(`{"devices":[`)
	for i, rec := range page.Devices {
		if i > 0 {
			b = append(b, ',')
		}
		b = rec.AppendJSON(b)
		if len(b) >= chunkBytes {
			if _, err := w.Write(b); err != nil {
				return err
			}
			b = b[:0]
		}
	}
	b = append(b, ']')
	if page.Next != "" {
		next, _ := json.Marshal(page.Next) // A string always encodes.
		b = append(append(b, `,"next":`...), next...)
	}
	_, err := w.Write(append(b, "}\n"...))
	return err
}

func (s *Server) device(w http.ResponseWriter, r *request) error {
	id, err := r.deviceID()
	if err != nil {
		return err
	}
	d, err := s.cfg.Backend.Device(r.Context(), id, func(other string) bool { return !r.viewer.Confined() || r.seesID(other) })
	if errors.Is(err, ErrUnknownDevice) {
		return s.unknownDevice(r, id)
	} else if err != nil {
		return err
	}
	s.explainRefusal(r, id, &d)
	d.Bindings, d.Deadlines, d.History = orEmpty(d.Bindings), orEmpty(d.Deadlines), r.visibleHistory(d.History)
	return reply(w, d)
}

func (s *Server) history(w http.ResponseWriter, r *request) error {
	limit, err := r.query.limit(usualLimit, maxHistory)
	if err != nil {
		return err
	}
	id, err := r.deviceID()
	if err != nil {
		return err
	}
	records, err := s.cfg.Backend.History(r.Context(), id, limit)
	if err != nil {
		return err
	}
	return reply(w, report.History{History: r.visibleHistory(records)})
}

// visibleHistory leaves out the records from when the device was another customer's.
func (r *request) visibleHistory(records []wire.Record) []wire.Record {
	records = keep(records, func(rec wire.Record) bool { return r.viewer.Sees(rec.Device, rec.Labels) })
	for i, rec := range records {
		records[i] = r.redact(rec)
	}
	return records
}

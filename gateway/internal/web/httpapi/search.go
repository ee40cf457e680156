package httpapi

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"example.com/rollcall/gateway/internal/web/search"
	"example.com/rollcall/internal/report"
)

const (
	// filterParams choose records. The list, the search and forgetting share them.
	filterParams = "state reason hub match label listed retired q only"

	// maxOffset and maxFound cap what a search holds in memory. Past them the answer is 400.
	maxOffset = 10_000
	maxFound  = 1000
)

func (s *Server) search(w http.ResponseWriter, r *request) error {
	wanted, err := recordFilter(r, "false")
	limit, limitErr := r.query.limit(usualLimit, maxFound)
	order, orderErr := r.query.oneOf("sort",
		string(search.Trouble), string(search.Name), string(search.NameReversed), string(search.Oldest), string(search.Newest))
	offset, offsetErr := strconv.Atoi(cmp.Or(r.query.Get("offset"), "0"))
	if offsetErr != nil || offset < 0 || offset > maxOffset {
		offsetErr = badParam("offset", "must be a number from 0 to "+strconv.Itoa(maxOffset))
	}
	if err := errors.Join(err, limitErr, orderErr, offsetErr); err != nil {
		return err
	}
	page := search.NewPage(cmp.Or(search.Order(order), search.Trouble), offset, limit)
	for rec := range s.cfg.Backend.Records("") {
		if err := r.Context().Err(); err != nil {
			return err
		}
		if wanted(rec) {
			page.Add(rec)
		}
	}
	records, total := page.Result()
	for i, rec := range records {
		records[i] = r.redact(rec)
	}
	return reply(w, report.Found{Devices: orEmpty(records), Total: total})
}

func (s *Server) labels(w http.ResponseWriter, r *request) error {
	counts := map[string]map[string]int{}
	for rec := range s.cfg.Backend.Records("") {
		if rec.Labels == "" || rec.Retired || !r.viewer.Sees(rec.Device, rec.Labels) {
			continue
		}
		for key, value := range rec.Labels.All() {
			if counts[key] == nil {
				counts[key] = map[string]int{}
			}
			// One value past the limit is kept, to tell whether the list is cut short.
			if counts[key][value] > 0 || len(counts[key]) <= report.MaxLabelValues {
				counts[key][value]++
			}
		}
	}
	answer := report.LabelKeys{Labels: []report.LabelKey{}}
	for _, key := range slices.Sorted(maps.Keys(counts)) {
		values := slices.Sorted(maps.Keys(counts[key]))
		label := report.LabelKey{Key: key, More: len(values) > report.MaxLabelValues}
		for _, value := range values[:min(len(values), report.MaxLabelValues)] {
			label.Values = append(label.Values, report.LabelValue{Value: value, Devices: counts[key][value]})
		}
		answer.Labels = append(answer.Labels, label)
	}
	return reply(w, answer)
}

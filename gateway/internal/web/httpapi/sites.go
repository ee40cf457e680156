package httpapi

import (
	"net/http"

	"example.com/rollcall/internal/report"
)

// ListSites returns the sites by name. Unless match is nil, it counts only the devices that
// match, and leaves out the sites without one.
type ListSites func(match Match) []report.Site

func (s *Server) sites(w http.ResponseWriter, r *request) error {
	var match Match
	if r.viewer.Confined() || !r.selector.IsZero() {
		match = r.selects
	}
	answer := report.Sites{Sites: []report.Site{}}
	if s.cfg.Sites != nil {
		answer.Sites = s.cfg.Sites(match)
	}
	if r.viewer.Confined() {
		for i := range answer.Sites {
			answer.Sites[i].Remote, answer.Sites[i].StoreID = "", ""
		}
	}
	return reply(w, answer)
}

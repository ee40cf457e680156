package httpapi

import (
	_ "embed"
	"io"
	"net/http"

	"example.com/rollcall/internal/report"
)

//go:embed openapi.yaml
var openAPIFile string

func openAPI(w http.ResponseWriter, _ *request) error {
	w.Header().Set("Content-Type", "application/yaml")
	_, err := io.WriteString(w, openAPIFile)
	return err
}

func (s *Server) health(w http.ResponseWriter, _ *request) error {
	if err := s.cfg.Backend.Health(); err != nil {
		return refuse(http.StatusServiceUnavailable, "%v", err)
	}
	return reply(w, struct {
		Status string `json:"status"`
	}{"ok"})
}

// status leaves out the clients that the viewer may not see. The counts name nobody,
// and stay those of the whole gateway, except for a confined viewer.
func (s *Server) status(w http.ResponseWriter, r *request) error {
	var st report.Status
	if r.viewer.Confined() {
		st = s.cfg.Backend.StatusOf(r.viewer.Sees)
	} else {
		st = s.cfg.Backend.Status()
	}
	sees := r.seesID
	st.Timezone = s.cfg.Ledger.Zone().String()
	st.Outages = keep(st.Outages, func(o report.Outage) bool { return o.Hub == "" || sees(o.Hub) })
	st.Duplicates = keep(st.Duplicates, func(d report.Duplicate) bool { return sees(d.Client) })
	st.Tools = keep(st.Tools, func(t report.Tool) bool { return sees(t.Client) })
	st.UnknownPayloads = keep(st.UnknownPayloads, func(p report.UnknownPayload) bool { return sees(p.Device) })
	if last := st.Pool.LastRejection; last != nil {
		shown := *last
		if !sees(shown.Device) {
			shown.Device = ""
		}
		if !sees(shown.SlowDevice) {
			shown.SlowDevice = ""
		}
		st.Pool.LastRejection = &shown
	}
	st.Conflicts = keep(st.Conflicts, func(c report.Conflict) bool { return sees(c.Device) })
	return reply(w, st)
}

// keep returns a new list, never nil, of the items that are wanted.
func keep[T any](list []T, wanted func(T) bool) []T {
	kept := []T{}
	for _, item := range list {
		if wanted(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

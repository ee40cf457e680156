package httpapi

import (
	"fmt"
	"net/http"
	"time"

	"example.com/rollcall/gateway/internal/refusals"
	"example.com/rollcall/internal/report"
)

func (r *request) refusalView() refusals.View {
	return refusals.View{Confined: r.viewer.Confined(), Sees: r.seesID}
}

func (s *Server) refusals(w http.ResponseWriter, r *request) error {
	list := s.cfg.Refusals.List(r.refusalView())
	if !r.selector.IsZero() {
		chosen := func(id string) bool { return id != "" && r.selects(id, r.backend.Labels(id)) }
		list = keep(list, func(e report.Refused) bool { return chosen(e.Client) || chosen(e.Device) })
	}
	return reply(w, report.Refusals{Refusals: orEmpty(list)})
}

// explainRefusal adds to a device why its client is kept out, if it is.
func (s *Server) explainRefusal(r *request, id string, d *report.Device) {
	if e := s.cfg.Refusals.KeepingOut(id, r.refusalView()); e != nil {
		d.Refusal = e
		d.Explanation += " A " + refusalInWords(e)
	}
}

// unknownDevice returns the error for an id that has no record, and that the viewer may see.
func (s *Server) unknownDevice(r *request, id string) error {
	if e := s.cfg.Refusals.KeepingOut(id, r.refusalView()); e != nil {
		return fmt.Errorf("%w, but a %s %s", ErrUnknownDevice, refusalInWords(e), e.Fix)
	}
	return ErrUnknownDevice
}

// refusalInWords returns text that begins with "client", for the caller to put "A" or "a" before.
// It does not say "the device", since anyone can claim an id.
func refusalInWords(e *report.Refused) string {
	verb, times := "refused", ""
	if e.What == "closed" {
		verb = "closed"
	}
	if e.Count > 1 {
		times = fmt.Sprintf(" %d times, last", e.Count)
	}
	return fmt.Sprintf("client with this id was %s%s at %s, from %s. %s", verb, times, e.Last.Format(time.RFC3339), e.Address, e.Why)
}

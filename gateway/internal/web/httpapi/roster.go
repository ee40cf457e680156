package httpapi

import (
	"context"
	"errors"
	"io"
	"net/http"

	"example.com/rollcall/gateway/internal/roster"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

const rosterPath = "/api/v1/roster"

// A Roster changes the list of the devices that should be there, as a [roster.Roster] does.
// The list is read from the records.
type Roster interface {
	Set(report.RosterEntry) (report.RosterEntry, error)
	Remove(id string) error
	Import(ctx context.Context, file []byte, o roster.ImportOptions) (report.Import, error)
}

func (s *Server) exportRoster(w http.ResponseWriter, r *request) error {
	format, formatErr := r.query.oneOf("format", "json", "csv")
	listed, listedErr := r.query.oneOf("listed", "true", "false")
	if err := errors.Join(formatErr, listedErr); err != nil {
		return err
	}
	entries := []report.RosterEntry{}
	for rec := range s.cfg.Backend.Records("") {
		wanted := rec.Listed
		if listed == "false" {
			// A blocked id may never have been there, and is not one to start a roster with.
			wanted = !rec.Listed && !rec.Blocked
		}
		if wanted && r.selects(rec.Device, rec.Labels) {
			listing := r.redact(rec).Listing
			if rec.Listed {
				listing = listing.Own() // An import of this must not make a site's words the admins' own.
			}
			entries = append(entries, report.EntryOf(rec.Device, listing))
		}
	}
	if format != "csv" {
		return reply(w, report.Roster{Devices: entries})
	}
	attach(w, "text/csv; charset=utf-8", "roster.csv")
	return roster.WriteCSV(w, entries)
}

func (s *Server) importRoster(w http.ResponseWriter, r *request) error {
	replace, replaceErr := r.query.flag("replace")
	dryRun, dryRunErr := r.query.flag("dry_run")
	if err := errors.Join(replaceErr, dryRunErr); err != nil {
		return err
	}
	if r.ContentLength > report.MaxRosterFile {
		return rosterError(roster.ErrTooLarge)
	}
	file, err := io.ReadAll(io.LimitReader(pacedReader{r.Body, http.NewResponseController(w)}, report.MaxRosterFile+1))
	if err != nil {
		return refuse(http.StatusBadRequest, "the file did not arrive whole: %v", err)
	}
	outcome, err := s.cfg.Roster.Import(r.Context(), file, roster.ImportOptions{Replace: replace, DryRun: dryRun})
	if err != nil {
		return rosterError(err)
	}
	return reply(w, outcome)
}

func (s *Server) setEntry(w http.ResponseWriter, r *request) error {
	id, err := r.pathID()
	if err != nil {
		return err
	}
	if err := wire.CheckID(id); err != nil {
		return refuse(http.StatusBadRequest, "%v", err)
	}
	if !r.seesID(id) {
		return ErrUnknownDevice
	}
	entry, err := readJSON[report.RosterEntry](w, r)
	if err != nil {
		return err
	}
	if entry.ID != "" && entry.ID != id {
		return refuse(http.StatusBadRequest, "the body has the id %q, and the path %q", entry.ID, id)
	}
	entry.ID = id
	entry, err = s.cfg.Roster.Set(entry)
	if err != nil {
		return rosterError(err)
	}
	return reply(w, entry)
}

func (s *Server) removeEntry(w http.ResponseWriter, r *request) error {
	id, err := r.deviceID()
	if err != nil {
		return err
	}
	if err := s.cfg.Roster.Remove(id); err != nil {
		return rosterError(err)
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func rosterError(err error) error {
	status := http.StatusServiceUnavailable
	switch _, invalid := errors.AsType[*roster.InvalidError](err); {
	case invalid:
		status = http.StatusBadRequest
	case errors.Is(err, roster.ErrNotListed):
		status = http.StatusNotFound
	case errors.Is(err, roster.ErrNoRoom):
		status = http.StatusConflict
	case errors.Is(err, roster.ErrTooLarge):
		status = http.StatusRequestEntityTooLarge
	}
	return refuse(status, "%v", err)
}

package httpapi

import (
	"errors"
	"fmt"
	"net/http"

	"example.com/rollcall/internal/report"
)

func (s *Server) forget(w http.ResponseWriter, r *request) error {
	id, err := r.deviceID()
	if err != nil {
		return err
	}
	if err := s.cfg.Backend.Forget(id); err != nil {
		return err
	}
	if err := s.cfg.Backend.Sync(r.Context()); err != nil {
		return refuse(http.StatusServiceUnavailable, "the deletion is accepted, but not on disk yet: %v", err)
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s *Server) forgetMatching(w http.ResponseWriter, r *request) error {
	if r.selector.IsZero() && len(r.query.only()) == 0 {
		return badParam("match", "or \"label\" is required; match=* forgets every device that is not bound")
	}
	wanted, err := recordFilter(r, "any")
	if err != nil {
		return err
	}
	var ids []string
	for rec := range s.cfg.Backend.Records("") {
		if wanted(rec) {
			ids = append(ids, rec.Device)
		}
	}
	var outcome report.Forgotten
	for _, id := range ids {
		err := r.Context().Err()
		if err == nil {
			err = s.cfg.Backend.Forget(id)
		}
		switch {
		case err == nil:
			outcome.Forgotten++
		case errors.Is(err, ErrBound):
			outcome.Bound++
		case errors.Is(err, ErrListed):
			outcome.Listed++
		case !errors.Is(err, ErrUnknownDevice): // An unknown device has been forgotten by someone else meanwhile.
			return fmt.Errorf("stopped after forgetting %d devices: %w", outcome.Forgotten, err)
		}
	}
	if err := s.cfg.Backend.Sync(r.Context()); err != nil {
		return refuse(http.StatusServiceUnavailable, "%d deletions are accepted, but not on disk yet: %v", outcome.Forgotten, err)
	}
	return reply(w, outcome)
}

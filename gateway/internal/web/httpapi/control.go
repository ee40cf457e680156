package httpapi

import (
	"net/http"
)

func (s *Server) kick(w http.ResponseWriter, r *request) error {
	id, err := r.deviceID()
	if err != nil {
		return err
	}
	if err := s.cfg.Backend.Kick(id); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// block serves PUT, and unblocks for DELETE.
func (s *Server) block(w http.ResponseWriter, r *request) error {
	id, err := r.deviceID()
	if err != nil {
		return err
	}
	if err := s.cfg.Backend.Block(id, r.Method == http.MethodPut); err != nil {
		return err
	}
	if err := s.cfg.Backend.Sync(r.Context()); err != nil {
		return refuse(http.StatusServiceUnavailable, "the change is in force, but not on disk yet: %v", err)
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

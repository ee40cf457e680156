package httpapi

import (
	"fmt"
	"net/http"
	"time"
)

func (s *Server) backup(w http.ResponseWriter, r *request) error {
	if err := s.checkSeesAll(r, "a backup holds every device"); err != nil {
		return err
	}
	attach(w, "application/zip", time.Now().UTC().Format("rollcall-20060102-150405.zip"))
	if err := s.cfg.Backend.Backup(w); err != nil {
		return fmt.Errorf("back up: %w", err)
	}
	return nil
}

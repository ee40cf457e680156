package httpapi

import (
	"fmt"
	"net/http"
	"time"
)

func (s *Server) backup(w http.ResponseWriter, _ *request) error {
	attach(w, "application/zip", time.Now().UTC().Format("rollcall-20060102-150405.zip"))
	if err := s.cfg.Backend.Backup(w); err != nil {
		return fmt.Errorf("back up: %w", err)
	}
	return nil
}

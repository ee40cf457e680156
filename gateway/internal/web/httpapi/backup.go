package httpapi

import (
	"fmt"
	"net/http"
	"time"
)

func (s *Server) backup(w http.ResponseWriter, r *request) error {
	for rec := range s.cfg.Backend.Records("") {
		if !r.viewer.Sees(rec.Device) {
			return refuse(http.StatusForbidden, "a backup holds every device, and the ACL hides some from you")
		}
	}
	attach(w, "application/zip", time.Now().UTC().Format("rollcall-20060102-150405.zip"))
	if err := s.cfg.Backend.Backup(w); err != nil {
		return fmt.Errorf("back up: %w", err)
	}
	return nil
}

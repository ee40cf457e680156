package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"

	"example.com/rollcall/internal/report"
)

const jsonType = "application/json"

var errNoPath = refuse(http.StatusNotFound, "no such path; /api/v1/openapi.yaml lists them")

// A refusal is an error that knows its status.
type refusal struct {
	status int
	text   string
}

func (r *refusal) Error() string { return r.text }

func refuse(status int, format string, args ...any) error {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

func statusOf(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status
	}
	switch {
	case errors.Is(err, ErrUnknownDevice):
		return http.StatusNotFound
	case errors.Is(err, ErrBound), errors.Is(err, ErrNotBound), errors.Is(err, ErrListed), errors.Is(err, ErrNoRoom):
		return http.StatusConflict
	case errors.Is(err, ErrBadLogin):
		return http.StatusUnauthorized
	case errors.Is(err, ErrForbidden):
		return http.StatusForbidden
	case errors.Is(err, ErrUnavailable), errors.Is(err, context.Canceled):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

func (s *Server) fail(w http.ResponseWriter, r *http.Request, err error) {
	status := statusOf(err)
	switch status {
	case http.StatusUnauthorized:
		if s.wantsChallenge(r) {
			w.Header().Set("WWW-Authenticate", `Basic realm="rollcall", charset="UTF-8"`)
		}
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "5")
	case http.StatusInternalServerError:
		s.cfg.Log.Error("HTTP request failed", "path", r.URL.Path, "error", err)
	}
	w.Header().Del("Content-Disposition")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(status)
	_ = reply(w, report.Failure{Error: err.Error()}) // If this fails, nobody is left to tell.
}

func reply[T any](w http.ResponseWriter, body T) error {
	w.Header().Set("Content-Type", jsonType)
	return json.NewEncoder(w).Encode(body)
}

// attach makes an answer a download.
func attach(w http.ResponseWriter, contentType, name string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
}

// orEmpty keeps an empty list from being written as null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

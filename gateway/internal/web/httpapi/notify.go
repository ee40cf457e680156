package httpapi

import (
	"context"
	"errors"
	"net/http"

	"example.com/rollcall/gateway/internal/notify"
	"example.com/rollcall/internal/report"
)

// Channels sends test notifications.
type Channels interface {
	// Test returns [notify.ErrUnknownChannel], or else how the test went.
	Test(ctx context.Context, name string) (report.ChannelTest, error)
}

// testChannel answers 200 even if the channel fails, since the test itself was made.
func (s *Server) testChannel(w http.ResponseWriter, r *request) error {
	outcome, err := report.ChannelTest{}, notify.ErrUnknownChannel
	if s.cfg.Channels != nil {
		outcome, err = s.cfg.Channels.Test(r.Context(), r.id)
	}
	if errors.Is(err, notify.ErrUnknownChannel) {
		return refuse(http.StatusNotFound, "no [[notify]] entry of the running config has the name %q", r.id)
	} else if err != nil {
		return err
	}
	return reply(w, outcome)
}

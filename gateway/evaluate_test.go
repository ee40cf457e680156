package gateway

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"example.com/rollcall/internal/wire"
)

// A silentService never answers.
type silentService struct{}

func (silentService) RoundTrip(req *http.Request) (*http.Response, error) {
	<-req.Context().Done()
	return nil, req.Context().Err()
}

func TestAttributesThatWaitInThePoolAreCapped(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.fleet.asker.client.Transport = silentService{}
		hub := r.connect("hub")
		fit := DefaultConfig().Presence.MaxAttributeBytes / wire.MaxAttributes
		for i := range fit + 1 {
			payload := fmt.Sprintf(`{"attributes":{"a":"%08d%s"}}`, i, strings.Repeat("x", wire.MaxAttributes-16))
			r.publish(hub, fmt.Sprint("d", i/1000), "bind", payload)
		}
		r.after(0, fmt.Sprint("d", fit/1000), wire.Overloaded)
		if got, exists := r.record("d0"); exists {
			r.t.Fatalf("a device that fitted has the record %+v", got)
		}
	}, Rule{Match: "d*", Strategy: HTTP, URL: "http://127.0.0.1", Timeout: time.Hour})
}

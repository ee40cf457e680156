package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

// A service is the web service behind the http strategy. It holds each request
// until the test answers it, or until release.
type service struct {
	t        *testing.T
	url      string
	calls    chan *call
	released chan struct{}
}

// A question is the body of a strategy request.
type question struct {
	Device     string          `json:"device"`
	Event      string          `json:"event"`
	IsBound    bool            `json:"isBound"`
	Via        string          `json:"via"`
	Attributes wire.Attributes `json:"attributes"`
}

type call struct {
	question
	reply chan reply
}

type reply struct {
	status int
	body   string
}

func reporting(is bool) reply { return reply{http.StatusOK, fmt.Sprintf(`{"isReporting":%t}`, is)} }

func newService(t *testing.T) *service {
	v := &service{t: t, calls: make(chan *call), released: make(chan struct{})}
	server := httptest.NewServer(v)
	t.Cleanup(server.Close)
	v.url = server.URL + "/presence"
	return v
}

// decide is a configuration under which the service decides for pump*.
func (v *service) decide(cfg *gateway.Config) {
	cfg.Devices = append(cfg.Devices, gateway.Rule{Match: "pump*", Strategy: gateway.HTTP, URL: v.url, Timeout: time.Hour})
}

func (v *service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := &call{reply: make(chan reply, 1)}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // The gateway gave up.
	}
	if err := json.Unmarshal(body, &c.question); err != nil {
		v.t.Errorf("strategy request %q: %v", body, err)
	}
	if c.Attributes == "{}" {
		c.Attributes = ""
	}
	var answer reply
	for calls := v.calls; answer.status == 0; {
		select {
		case calls <- c:
			calls = nil
		case answer = <-c.reply:
		case <-v.released:
			answer = reporting(c.IsBound)
		case <-r.Context().Done():
			return
		}
	}
	w.WriteHeader(answer.status)
	_, _ = io.WriteString(w, answer.body)
}

// next returns a request that is being held.
func (v *service) next() *call {
	v.t.Helper()
	select {
	case c := <-v.calls:
		return c
	case <-time.After(mqtttest.Patience):
		v.t.Fatal("the strategy was not asked")
		return nil
	}
}

// answer checks the next request and replies to it.
func (v *service) answer(want question, r reply) {
	v.t.Helper()
	c := v.next()
	mqtttest.Equal(v.t, "strategy request", c.question, want)
	c.reply <- r
}

// release answers every request, held or to come, with its own isBound.
func (v *service) release() { close(v.released) }

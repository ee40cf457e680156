package httpstrategy

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/gateway/internal/presence"
)

// serve returns a client, and a rule that leads it to the handler.
func serve(t *testing.T, handler http.HandlerFunc) (*Client, *presence.Rule) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	c := New(1)
	t.Cleanup(c.Close)
	return c, &presence.Rule{Strategy: presence.External, URL: server.URL + "/presence", Timeout: time.Minute}
}

func TestQueryIsPostedAsJSON(t *testing.T) {
	for want, q := range map[string]presence.Query{
		`{"device":"pump/1","event":"bind","isBound":true,"via":"hub","attributes":{"n":1}}`: {
			Device: "pump/1", Event: presence.Bind, Status: presence.Status{Bound: true, Via: "hub", Attributes: `{"n":1}`},
		},
		`{"device":"pump","event":"unbind","isBound":false,"via":"","attributes":{}}`: {
			Device: "pump", Event: presence.Unbind,
		},
		`{"device":"pump","event":"recheck","isBound":true,"via":"","attributes":{}}`: {
			Device: "pump", Event: presence.Recheck, Status: presence.Status{Bound: true},
		},
	} {
		t.Run(q.Event.String(), func(t *testing.T) {
			c, rule := serve(t, func(w http.ResponseWriter, r *http.Request) {
				if got := r.Method + " " + r.URL.Path + " " + r.Header.Get("Content-Type"); got != "POST /presence application/json" {
					t.Errorf("got the request %s", got)
				}
				if key, sent := r.Header["Idempotency-Key"]; sent {
					t.Errorf("got the Idempotency-Key %q", key)
				}
				if body, err := io.ReadAll(r.Body); err != nil || string(body) != want {
					t.Errorf("got the body %s and the error %v, want %s", body, err, want)
				}
				_, _ = io.WriteString(w, `{"isReporting":true}`)
			})
			q.Rule = rule
			if _, err := c.IsReporting(t.Context(), q); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestOnlyAWellFormedAnswerCounts(t *testing.T) {
	const badBody = `is not {"isReporting":true}`
	for name, a := range map[string]struct {
		status    int
		body      string
		reporting bool
		errorText string
	}{
		"true":          {http.StatusOK, `{"isReporting":true}`, true, ""},
		"false":         {http.StatusOK, `{"isReporting":false}`, false, ""},
		"other fields":  {http.StatusOK, `{"why":"seen","isReporting":true}`, true, ""},
		"status 500":    {http.StatusInternalServerError, `{"isReporting":true}`, false, "status 500"},
		"status 201":    {http.StatusCreated, `{"isReporting":true}`, false, "status 201"},
		"redirect":      {http.StatusTemporaryRedirect, "", false, "status 307"},
		"empty body":    {http.StatusOK, "", false, badBody},
		"not JSON":      {http.StatusOK, "yes", false, badBody},
		"missing field": {http.StatusOK, "{}", false, badBody},
		"not a boolean": {http.StatusOK, `{"isReporting":"true"}`, false, badBody},
		"too long":      {http.StatusOK, strings.Repeat(" ", maxAnswer) + `{"isReporting":true}`, false, badBody},
	} {
		t.Run(name, func(t *testing.T) {
			c, rule := serve(t, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Location", "/elsewhere")
				w.WriteHeader(a.status)
				_, _ = io.WriteString(w, a.body)
			})
			reporting, err := c.IsReporting(t.Context(), presence.Query{Device: "pump", Rule: rule})
			if reporting != a.reporting || (err == nil) != (a.errorText == "") || err != nil && !strings.Contains(err.Error(), a.errorText) {
				t.Errorf("got %v and the error %v, want %v and %q", reporting, err, a.reporting, a.errorText)
			}
		})
	}
}

func TestKeptConnectionThatClosesIsNoFailure(t *testing.T) {
	var requests atomic.Int32
	c, rule := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) == 2 {
			panic(http.ErrAbortHandler) // This closes the connection without an answer.
		}
		_, _ = io.WriteString(w, `{"isReporting":true}`)
	})
	for range 2 {
		if _, err := c.IsReporting(t.Context(), presence.Query{Device: "pump", Rule: rule}); err != nil {
			t.Fatal(err)
		}
	}
	if got := requests.Load(); got != 3 {
		t.Errorf("got %d requests, want 3", got)
	}
}

func TestWaitForAnAnswerEnds(t *testing.T) {
	for name, w := range map[string]struct {
		timeout, wait time.Duration
		err           error
	}{
		"at the rule's timeout": {200 * time.Millisecond, 200 * time.Millisecond, context.DeadlineExceeded},
		"after 5s by default":   {0, 5 * time.Second, context.DeadlineExceeded},
		"with the context":      {time.Hour, time.Minute, context.Canceled},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := New(1)
				defer c.Close()
				// The service is the far end of a pipe, which reads and never answers.
				c.http.Transport.(*http.Transport).DialContext = func(context.Context, string, string) (net.Conn, error) {
					near, far := net.Pipe()
					go func() { _, _ = io.Copy(io.Discard, far) }()
					return near, nil
				}
				ctx, cancel := context.WithCancel(t.Context())
				defer time.AfterFunc(time.Minute, cancel).Stop()

				began := time.Now()
				_, err := c.IsReporting(ctx, presence.Query{Device: "pump", Rule: &presence.Rule{URL: "http://pipe.invalid", Timeout: w.timeout}})
				if got := time.Since(began); got != w.wait || !errors.Is(err, w.err) {
					t.Errorf("got the error %v after %v, want %v after %v", err, got, w.err, w.wait)
				}
			})
		})
	}
}

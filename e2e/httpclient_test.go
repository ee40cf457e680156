package e2e

import (
	"bufio"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/rollcall/internal/apitest"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

// An apiClient holds each answer that it reads to the OpenAPI file.
type apiClient struct {
	t        *testing.T
	base     string
	client   *http.Client
	header   http.Header
	contract apitest.Contract
	// body is sent with each request.
	body string
}

var loadContract = sync.OnceValues(func() (apitest.Contract, error) {
	text, err := os.ReadFile("../gateway/internal/web/httpapi/openapi.yaml")
	if err != nil {
		return apitest.Contract{}, err
	}
	return apitest.Load(text)
})

func newAPIClient(t *testing.T, base string, secure *tls.Config) apiClient {
	t.Helper()
	client := &http.Client{Timeout: 2 * time.Minute, Transport: &http.Transport{TLSClientConfig: secure, DisableKeepAlives: true}}
	contract, err := loadContract()
	noError(t, err)
	return apiClient{t, base, client, http.Header{}, contract, ""}
}

func (s *site) api() apiClient {
	s.T.Helper()
	return newAPIClient(s.T, "http://"+s.gw.HTTPAddr().String(), nil)
}

func (c apiClient) with(header, value string) apiClient {
	c.header = c.header.Clone()
	c.header.Set(header, value)
	return c
}

func (c apiClient) sending(body string) apiClient {
	c.body = body
	return c
}

func (c apiClient) as(user string) apiClient {
	return c.with("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user+":"+mqtttest.PasswordOf(user))))
}

// An apiAnswer is closed when its test ends.
type apiAnswer struct{ *http.Response }

// open sends a request such as "GET /healthz", and leaves the body unread.
func (c apiClient) open(line string) apiAnswer {
	c.t.Helper()
	method, target, _ := strings.Cut(line, " ")
	req, err := http.NewRequest(method, c.base+target, strings.NewReader(c.body))
	noError(c.t, err)
	req.Header, req.Host = c.header, c.header.Get("Host")
	resp, err := c.client.Do(req)
	noError(c.t, err)
	c.t.Cleanup(func() { resp.Body.Close() })
	return apiAnswer{resp}
}

func (c apiClient) expect(status int, line string) string {
	c.t.Helper()
	a := c.open(line)
	body, err := io.ReadAll(a.Body)
	noError(c.t, err)
	if a.StatusCode != status {
		c.t.Fatalf("%s: got %d %.200s, want %d", line, a.StatusCode, body, status)
	}
	c.contract.Check(c.t, a.Response, string(body))
	return string(body)
}

func fetch[T any](c apiClient, target string) (v T) {
	c.t.Helper()
	noError(c.t, json.Unmarshal([]byte(c.expect(200, "GET /api/v1/"+target)), &v))
	return v
}

// listed returns the ids on a page, joined by spaces.
func (c apiClient) listed(query string) string {
	c.t.Helper()
	var ids []string
	for _, r := range fetch[report.Page](c, "devices?"+query).Devices {
		ids = append(ids, r.Device)
	}
	return strings.Join(ids, " ")
}

type eventStream struct {
	t     *testing.T
	lines *bufio.Scanner
}

func (c apiClient) follow(query string) eventStream {
	c.t.Helper()
	a := c.open("GET /api/v1/events?" + query)
	mqtttest.Equal(c.t, "status of the stream", a.StatusCode, 200)
	return eventStream{c.t, bufio.NewScanner(a.Body)}
}

// next returns an event other than a ping as "name device", and its id.
func (e eventStream) next() (event, id string) {
	e.t.Helper()
	var name string
	var record wire.Record
	for e.lines.Scan() {
		switch field, value, _ := strings.Cut(e.lines.Text(), ": "); {
		case field == "event":
			name = value
		case field == "id":
			id = value
		case field == "data":
			noError(e.t, json.Unmarshal([]byte(value), &record))
		case name != "ping":
			return strings.TrimSpace(name + " " + record.Device), id
		}
	}
	e.t.Fatalf("the stream ended: %v", e.lines.Err())
	return "", ""
}

// expect checks the next events, and returns the last one's id.
func (e eventStream) expect(events ...string) (id string) {
	e.t.Helper()
	for _, want := range events {
		var got string
		got, id = e.next()
		if got != want {
			e.t.Fatalf("got event %q, want %q", got, want)
		}
	}
	return id
}

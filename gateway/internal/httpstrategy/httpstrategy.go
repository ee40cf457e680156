// Package httpstrategy asks a web service whether a device is reporting. It is the
// [presence.Service] behind the strategy "http".
package httpstrategy

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/internal/wire"
)

const (
	defaultTimeout = 5 * time.Second

	// maxAnswer caps the bytes that are read of an answer.
	maxAnswer = 64 << 10
)

// A Client posts each query to the URL of its rule. It is safe for concurrent use.
type Client struct{ http *http.Client }

// New returns a client that keeps up to idleConns connections to each host open.
func New(idleConns int) *Client {
	return &Client{&http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: idleConns, IdleConnTimeout: time.Minute},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Close closes the connections that are kept open.
func (c *Client) Close() { c.http.CloseIdleConnections() }

type question struct {
	Device     string          `json:"device"`
	Event      string          `json:"event"`
	IsBound    bool            `json:"isBound"`
	Via        string          `json:"via"`
	Attributes wire.Attributes `json:"attributes"`
}

type answer struct {
	IsReporting *bool `json:"isReporting"`
}

// IsReporting implements [presence.Service].
func (c *Client) IsReporting(ctx context.Context, q presence.Query) (bool, error) {
	body, err := json.Marshal(question{q.Device, q.Event.String(), q.Status.Bound, q.Status.Via, q.Status.Attributes})
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(q.Rule.Timeout, defaultTimeout))
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, q.Rule.URL, bytes.NewReader(body))
	if err != nil {
		return false, err
	}
	req.Header.Set("Content-Type", "application/json")
	// This header is not sent. It lets net/http try again on a kept connection that
	// turns out to be closed, which is no failure of the service.
	req.Header["Idempotency-Key"] = nil
	resp, err := c.http.Do(req)
	if err != nil {
		return false, err
	}
	defer resp.Body.Close()
	return readAnswer(resp)
}

func readAnswer(resp *http.Response) (reporting bool, err error) {
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	if err != nil {
		return false, fmt.Errorf("read the answer: %w", err)
	}
	if resp.StatusCode != http.StatusOK {
		return false, fmt.Errorf("the answer has status %d, not 200", resp.StatusCode)
	}
	var a answer
	if json.Unmarshal(body, &a) != nil || a.IsReporting == nil {
		return false, errors.New(`the answer is not {"isReporting":true} or {"isReporting":false}`)
	}
	return *a.IsReporting, nil
}

package gateway

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"time"

	"example.com/rollcall/internal/wire"
)

const (
	defaultAskTimeout = 5 * time.Second
	maxAnswer         = 64 << 10
)

// An asker is the http strategy.
type asker struct {
	ctx    context.Context // ends when the gateway stops
	client *http.Client
	log    *slog.Logger
}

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

func newAsker(ctx context.Context, workers int, log *slog.Logger) *asker {
	return &asker{ctx: ctx, log: log, client: &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: workers, IdleConnTimeout: time.Minute},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// ask returns e's status as the rule's service sees it.
func (a *asker) ask(topic string, e event) status {
	id, _ := wire.PresenceID(topic)
	s := e.status
	reporting, err := a.post(e.rule, question{id, e.kind.String(), s.bound, s.via, s.attributes})
	if err != nil {
		if a.ctx.Err() == nil {
			a.log.Warn("http strategy failed", "device", id, "error", err)
		}
		return s.denied(wire.StrategyError)
	}
	if reporting != s.bound {
		s.reporting, s.reason = reporting, wire.Strategy
	}
	return s
}

func (a *asker) post(rule *Rule, q question) (reporting bool, err error) {
	body, err := json.Marshal(q)
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(a.ctx, cmp.Or(rule.Timeout, defaultAskTimeout))
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, rule.URL, bytes.NewReader(body))
	if err != nil {
		return false, err
	}
	req.Header.Set("Content-Type", "application/json")
	// Not sent, but lets the client try again on a kept connection that turns
	// out to be closed, which is no failure of the service.
	req.Header["Idempotency-Key"] = nil
	resp, err := a.client.Do(req)
	if err != nil {
		return false, err
	}
	defer resp.Body.Close()
	if body, err = io.ReadAll(io.LimitReader(resp.Body, maxAnswer)); err != nil {
		return false, fmt.Errorf("read the answer: %w", err)
	}
	if resp.StatusCode != http.StatusOK {
		return false, fmt.Errorf("the answer has status %d, not 200", resp.StatusCode)
	}
	var ans answer
	if json.Unmarshal(body, &ans) != nil || ans.IsReporting == nil {
		return false, errors.New(`the answer is not {"isReporting":true} or {"isReporting":false}`)
	}
	return *ans.IsReporting, nil
}

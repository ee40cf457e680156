package notify

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"example.com/rollcall/internal/report"
)

// A deadman pings an outside service while the gateway is healthy, so that the service
// can raise the alarm that a dead gateway cannot. A nil deadman does nothing.
type deadman struct {
	endpoint *endpoint
	every    time.Duration
	problem  func() error
	log      *slog.Logger

	cancel context.CancelFunc // nil before start
	wg     sync.WaitGroup

	mu    sync.Mutex
	state report.Deadman
}

func newDeadman(plan *Plan, problem func() error, log *slog.Logger) *deadman {
	if plan.deadman == nil {
		return nil
	}
	return &deadman{endpoint: plan.deadman, every: plan.deadmanEvery, problem: problem, log: log}
}

func (d *deadman) start() {
	if d == nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	d.cancel = cancel
	d.wg.Go(func() {
		ticker := time.NewTicker(d.every)
		defer ticker.Stop()
		for ctx.Err() == nil {
			if failed := d.ping(ctx); ctx.Err() == nil {
				d.note(failed)
			}
			select {
			case <-ticker.C:
			case <-ctx.Done():
			}
		}
	})
}

// ping returns why no ping has arrived, or "".
func (d *deadman) ping(ctx context.Context) string {
	if err := d.problem(); err != nil {
		return "withheld: " + err.Error()
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	if _, err := d.endpoint.do(ctx, http.MethodGet, d.endpoint.url, nil, nil); err != nil {
		return d.endpoint.redact(err.Error())
	}
	return ""
}

func (d *deadman) note(failed string) {
	d.mu.Lock()
	wasFailing := d.state.Error != ""
	d.state.Error = failed
	if failed == "" {
		d.state.LastPing = report.Time(time.Now())
	}
	d.mu.Unlock()
	switch {
	case failed != "" && !wasFailing:
		d.log.Warn("the dead man's switch is not being pinged", "why", failed)
	case failed == "" && wasFailing:
		d.log.Info("pinging the dead man's switch again")
	}
}

func (d *deadman) stop() {
	if d != nil && d.cancel != nil {
		d.cancel()
		d.wg.Wait()
		d.endpoint.client.CloseIdleConnections()
	}
}

func (d *deadman) status() *report.Deadman {
	if d == nil {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return new(d.state)
}

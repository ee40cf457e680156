package web

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/timers"
	"example.com/rollcall/ordering"
)

// slowAnswer is the least time that makes a web service worth naming as the cause of a rejection.
const slowAnswer = 50 * time.Millisecond

func poolStatus(engine presence.Stats, clock *timers.Clock) report.Pool {
	pool, limits := engine.Pool, engine.Config.Pool
	p := report.Pool{
		Workers: pool.Workers, MinWorkers: limits.MinWorkers, MaxWorkers: limits.MaxWorkers, Running: pool.Running,
		Ready: pool.Ready, MaxQueued: limits.MaxQueued,
		Blocked: pool.Blocked, MaxBlocked: limits.MaxBlocked, MaxBlockedPerDevice: limits.MaxBlockedPerKey,
		Rejecting: engine.Rejecting, Completed: pool.Completed,
		Rejected: report.Rejections{
			MaxQueued: pool.RejectedQueued, MaxBlocked: pool.RejectedBlocked, MaxBlockedPerDevice: pool.RejectedPerKey,
			MaxAttributeBytes: engine.RejectedAttributeBytes,
		},
		// A full queue only adds a worker, until there are max_workers.
		NearRejecting: pool.Workers >= limits.MaxWorkers && halfFull(pool.Ready, limits.MaxQueued) || halfFull(pool.Blocked, limits.MaxBlocked),
	}
	if strain := engine.Strain; strain.Err != nil {
		p.LastRejection = explainRejection(strain)
		p.LastRejection.Time = report.Time(time.Now().Add(strain.Rejected.At - clock.Now()))
	}
	return p
}

func halfFull(used, limit int) bool { return used > 0 && 2*used >= limit }

// explainRejection names no device in its sentences, since not every viewer may see every device.
func explainRejection(s presence.Strain) *report.Rejection {
	r := &report.Rejection{Device: s.Rejected.Device}
	switch {
	case errors.Is(s.Err, ordering.ErrKeyFull):
		r.Limit, r.Why = "pool.max_blocked_per_device", "One device changed faster than it could be evaluated."
		r.Fix = "Find out why that device keeps binding and unbinding, or raise pool.max_blocked_per_device."
	case errors.Is(s.Err, ordering.ErrBlockedFull):
		r.Limit, r.Why = "pool.max_blocked", "Too many events waited behind earlier ones of their own devices."
		r.Fix = "Look for flapping devices, or raise pool.max_blocked."
	case errors.Is(s.Err, ordering.ErrQueueFull):
		r.Limit, r.Why = "pool.max_queued", "Every worker was busy, and too many events waited for one."
		r.Fix = "Raise pool.max_workers, or pool.max_queued to ride out a burst."
	default:
		r.Limit, r.Why = "presence.max_attribute_bytes", "The events in the pool carried too many bytes of attributes."
		r.Fix = "Send smaller attributes, or raise presence.max_attribute_bytes."
	}
	cure := "Make that service faster, or lower its rule's timeout. Failing that, " + strings.ToLower(r.Fix[:1]) + r.Fix[1:]
	switch slow := s.Slowest; {
	case slow.Took >= slowAnswer && (s.Rejected.At-slow.At).Abs() < 2*time.Minute:
		r.SlowDevice, r.Fix = slow.Device, cure
		r.Why += fmt.Sprintf(" The http strategy waited up to %s for %s.", inWords(slow.Took.Round(slowAnswer)), publicURL(slow.Rule.URL))
	case s.Rejected.Rule.Strategy == presence.External:
		r.Fix = cure
		r.Why += fmt.Sprintf(" The rejected device uses the http strategy, which waits for %s.", publicURL(s.Rejected.Rule.URL))
	}
	return r
}

// publicURL leaves out the login and the query, which may hold secrets.
func publicURL(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}

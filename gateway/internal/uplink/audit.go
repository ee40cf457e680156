package uplink

import (
	"bytes"
	"errors"
	"sync"
	"time"
)

// maxStrays caps the strays that one audit notes. The next finds the rest.
const maxStrays = 100_000

// An audit is one reading of the records that the centre holds for the site. It
// finds strays, which the site has no record for, and records that are missing.
type audit struct {
	*inbox
	seq  uint64     // the centre had answered every change up to here when the audit began
	done chan error // gets one value

	mu     sync.Mutex
	held   map[uint64]struct{} // seqs of the current records that the centre has
	strays map[string]struct{} // the topics of the strays
}

// read subscribes at QoS 0, since at QoS 1 brokers cut the replay short or, like
// NATS without one of its nodes, refuse it.
func (a *audit) read() error {
	a.audit.Store(a)
	defer a.audit.CompareAndSwap(a, nil)
	filter := a.topics.presence + "+"
	if err := a.subscribeInTime(filter, 0); err != nil {
		return err
	}
	for wait := replayTime; wait > 0 && sleep(a.ctx, wait); {
		wait = replayTime - a.silence()
	}
	// If the pause was the link's, the rest arrives ahead of this answer.
	return a.unsubscribe(a.ctx, filter)
}

func (a *audit) see(m message) {
	if !a.topics.isRecord(m.topic) || len(m.payload) == 0 {
		return
	}
	r, exists := a.cfg.Records.Get(a.topics.device(m.topic))
	same := exists && bytes.Equal(m.payload, r.AppendJSON(nil))
	a.mu.Lock()
	defer a.mu.Unlock()
	if same {
		a.held[r.Seq] = struct{}{}
	} else if !exists && len(a.strays) < maxStrays {
		a.strays[m.topic] = struct{}{}
	}
}

// findings returns the audit's result. The audit cannot be used afterwards.
func (a *audit) findings() (strays map[string]struct{}, missing []string) {
	a.mu.Lock()
	held, strays := a.held, a.strays
	a.held, a.strays = map[uint64]struct{}{}, map[string]struct{}{} // the library may still deliver a message
	a.mu.Unlock()
	for r := range a.cfg.Records.After("") {
		if _, ok := held[r.Seq]; !ok && r.Seq <= a.seq {
			missing = append(missing, a.topics.record(r.Device))
		}
	}
	return strays, missing
}

// An auditor is the part of presence that repeats audits until one finds nothing new. They
// come after the sending, so they also show whether the centre has kept what it acknowledged.
type auditor struct {
	inbox     *inbox
	audited   bool
	forbidden bool   // the centre does not let the site read
	running   *audit // nil unless an audit is under way
	outdated  bool   // deletions were lost after that audit began

	earlier map[string]struct{} // the last audit's strays
	resent  bool                // missing records have been sent again; once is enough
}

func (a *auditor) auditing() bool { return a.running != nil }

// startOver calls for a new audit, after the table has lost deletions that the centre may
// need.
func (a *auditor) startOver() { a.audited, a.outdated = false, true }

func (p *presence) stepAudit() {
	if p.running != nil {
		select {
		case err := <-p.running.done:
			p.finishAudit(err)
		default:
		}
		return
	}
	quiet := p.keepingUp && len(p.due)+p.retrying == 0
	if p.audited || p.forbidden || !quiet || time.Now().Before(p.carried.auditAfter) || p.stopping.Err() != nil {
		return
	}
	a := &audit{inbox: p.inbox, seq: p.seq, done: make(chan error, 1), held: map[uint64]struct{}{}, strays: map[string]struct{}{}}
	p.running, p.outdated = a, false
	p.goroutines.Go(func() {
		a.done <- a.read()
		a.wake.Notify()
	})
}

func (p *presence) finishAudit(err error) {
	if err != nil && !errors.Is(err, errRefused) {
		p.end(err)
		return
	}
	a := p.running
	p.running, p.carried.brokenAudits = nil, 0
	p.forbidden = err != nil
	if p.forbidden {
		p.cfg.Log.Warn("cannot read the site's records at the centre, so those of forgotten devices may remain", "error", err)
		return
	}
	strays, missing := a.findings()
	again := p.outdated
	for topic := range strays {
		_, known := p.earlier[topic]
		again = again || !known
		p.resendNow(topic)
	}
	if len(missing) > 0 && !p.resent {
		p.resent, again = true, true
		for _, topic := range missing {
			p.resendNow(topic)
		}
	}
	p.earlier, p.audited = strays, !again
	if p.audited && len(missing)+len(strays) > 0 {
		p.cfg.Log.Warn("the centre does not show the records that it was sent; check its access rules and queue limits",
			"missing", len(missing), "undeleted", len(strays))
	}
	p.wake.Notify()
}

// abandonAudit puts off the next audit if connections keep ending during one.
func (p *presence) abandonAudit() {
	if p.running != nil {
		p.carried.auditAfter = time.Now().Add(doubled(time.Second, p.carried.brokenAudits, time.Hour))
		p.carried.brokenAudits++
	}
}

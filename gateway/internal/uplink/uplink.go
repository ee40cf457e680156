// Package uplink keeps a central MQTT broker in step with a site.
//
// # Guarantees
//
//   - While the link lasts long enough, the centre ends with the site's current
//     records and no others, whatever either side has lost.
//   - The checkpoint, seq and caughtUp count only what the centre has been seen to hold.
//   - Every wait for the centre has a deadline.
//   - The centre is never sent a device's older record after a newer one.
//   - After a break, only what came after the centre's checkpoint is sent.
//   - Forwarded messages arrive in order and at least once, or are counted. One that has
//     expired is not sent.
//   - A message that the centre refuses holds up no other for good.
//   - Nothing that goes up comes down again, and nothing that comes down goes up.
//   - Observe and Status never wait for the link or the disk.
//
// Each connection is a session of its own with a new client, so the libraries
// never resend. One goroutine writes all of a session's messages, in order.
package uplink

import (
	"context"
	"log/slog"
	"net/url"
	"sync"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/mqttclient"
	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/internal/report"
)

// At a stop, pending messages get drainTime to be sent. The rest of stopTime is for the last
// status, which a centre that limits its rate may discard at first.
const (
	drainTime = 3 * time.Second
	stopTime  = 5 * time.Second
)

// Config describes an uplink.
type Config struct {
	URLs     []*url.URL // URLs come from [mqttclient.ParseURL]. The next is tried when one fails.
	Protocol mqttclient.Protocol
	ClientID string
	Login    mqttclient.Login

	Site             string
	Forward, Receive []string // filters on the site's own topics
	MaxPacketSize    int      // the site's limit; a larger message from the centre is ignored

	SpoolDir      string
	MaxSpoolBytes int64

	StoreID string
	Records *records.Table

	Log *slog.Logger

	// Tests replace this to reach a centre without a socket.
	dial mqttclient.DialFunc
}

// An Uplink is a site's link to the centre. Its methods are safe for concurrent use.
type Uplink struct {
	cfg      Config
	topics   topics
	link     *mqttclient.Link
	spool    *spool
	deliver  func(*broker.Message) error // set by Start
	stopping context.Context
	stop     context.CancelFunc
	wg       sync.WaitGroup

	carried carryOver // used only by the goroutine that runs the sessions

	mu    sync.Mutex
	state report.Uplink // Status adds the link's state, Lag and the spool's figures.
	seq   uint64        // seq is how far the centre was last known to have got.
	stale int           // stale counts the records up to seq that the centre lacks.

	// evenAt is when the centre last had every record, or else when the uplink was opened.
	evenAt time.Time
}

// A carryOver is what one session leaves to the next.
type carryOver struct {
	suspects suspects

	// highestSent is the highest seq that this database can have told a centre. A
	// checkpoint past it comes from before the site's disk was rolled back.
	highestSent uint64

	cleared      bool // cleared is set from a deletion of the checkpoint until a new one is read back.
	smallPackets bool // smallPackets is set once a connection has ended during a reading.
	audits       auditHistory
}

// Open reads the spool. Call it before this run has changed any record.
func Open(cfg Config) (*Uplink, error) {
	if err := cfg.Login.Check(); err != nil {
		return nil, err
	}
	queue, err := openSpool(cfg)
	if err != nil {
		return nil, err
	}
	u := &Uplink{cfg: cfg, topics: newTopics(cfg.Site), spool: queue, carried: carryOver{highestSent: cfg.Records.Head()}}
	u.link = mqttclient.NewLink("uplink", cfg.URLs, cfg.Log)
	u.state = report.Uplink{Site: cfg.Site, MaxSpoolBytes: cfg.MaxSpoolBytes}
	u.evenAt = time.Now()
	u.stopping, u.stop = context.WithCancel(context.Background())
	return u, nil
}

// Start connects in the background. Deliver is given each message from the
// centre, in order; it must not pass it to [Uplink.Observe].
func (u *Uplink) Start(deliver func(*broker.Message) error) {
	u.deliver = deliver
	u.wg.Go(func() { u.link.Run(u.stopping, u.runSession) })
}

// Observe queues one of the site's messages, if it is to be forwarded.
func (u *Uplink) Observe(m *broker.Message) {
	if matchAny(u.cfg.Forward, m.Topic) && !Reserved(m.Topic) {
		u.spool.put(fromSite(m))
	}
}

// Status returns the link's state and counters.
func (u *Uplink) Status() report.Uplink {
	link, queue, head := u.link.Status(), u.spool.events.Stats(), u.cfg.Records.Head()
	u.mu.Lock()
	s, seq, stale, evenAt := u.state, u.seq, u.stale, u.evenAt
	u.mu.Unlock()
	s.URL, s.Connected, s.Since, s.Error = link.URL, link.Connected, link.Since, link.Error
	s.Lag = head - min(seq, head) + uint64(stale)
	s.RecordsBehind = u.cfg.Records.CountAfter(seq) + stale
	if !s.CaughtUp {
		s.BehindSince = report.Time(evenAt)
	}
	s.SpoolMessages, s.SpoolBytes, s.Dropped = queue.Events, queue.Bytes, queue.Dropped
	return s
}

// Close sends what is pending and then the site's last status, for up to 5 s.
// Messages that are left stay in the spool.
func (u *Uplink) Close() {
	u.stop()
	u.wg.Wait()
	u.spool.close()
}

func (u *Uplink) update(change func(*report.Uplink)) {
	u.mu.Lock()
	defer u.mu.Unlock()
	change(&u.state)
}

func (u *Uplink) setProgress(p progress) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.seq, u.stale, u.state.CaughtUp = p.seq, p.stale, p.caughtUp
	if p.caughtUp {
		u.evenAt = p.asOf
	}
}

package embedded

import (
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/rollcall/internal/report"
)

// duplicateTakeovers is how many takeovers within the window show that two clients
// have one id. A single client takes over from itself now and then.
const duplicateTakeovers = 3

// clients knows which connection has each client id, and keeps what operators are
// told of that: the ids that two clients share, and the tools that have connected.
type clients struct {
	log *slog.Logger

	mu     sync.Mutex
	window time.Duration
	// owners holds the connection that has each client id.
	owners map[string]*peer
	// takeovers has an entry for each client id whose owner took it from another connection.
	takeovers map[string]*takeovers
	// duplicates holds the entries of takeovers whose id has been found to be a
	// duplicate, so that a status need not go through them all.
	duplicates map[string]*takeovers
	// duplicatesFound counts the times that an id was found to be a duplicate.
	duplicatesFound uint64
	// tools is newest first, and has at most [report.MaxListed] entries.
	tools []toolVisit
}

// takeovers records the latest takeovers of one client id, for as long as any connection has it.
type takeovers struct {
	// times is never empty.
	times []time.Time
	// addresses are those of the current connection and of the one before it.
	addresses [2]string
	// reported is set once the id has been logged as a duplicate, until a takeover
	// follows a quiet window.
	reported bool
}

// isDuplicate holds until a window passes without a takeover.
func (t *takeovers) isDuplicate(window time.Duration) bool {
	return t != nil && t.reported && time.Since(t.times[len(t.times)-1]) < window
}

// A toolVisit is a tool's latest connection.
type toolVisit struct {
	report.Tool
	// key is the same for each of a tool's connections.
	key string
}

func newClients(window time.Duration, log *slog.Logger) *clients {
	return &clients{log: log, window: window, owners: map[string]*peer{}, takeovers: map[string]*takeovers{}, duplicates: map[string]*takeovers{}}
}

func (c *clients) setWindow(window time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.window = window
}

// owner returns the connection that has a client id, or nil.
func (c *clients) owner(clientID string) *peer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.owners[clientID]
}

// clientIDsOf returns the client ids of the connections that are a device, or have its id.
func (c *clients) clientIDsOf(device string) (ids []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, p := range c.owners {
		if id == device || p.deviceID == device || p.becameDevice == device {
			ids = append(ids, id)
		}
	}
	return ids
}

// add gives p its client id.
func (c *clients) add(p *peer) {
	c.mu.Lock()
	previous := c.owners[p.clientID]
	c.owners[p.clientID] = p
	if p.isTool() {
		c.noteToolLocked(p)
	}
	found := previous != nil && c.countTakeoverLocked(p, previous)
	c.mu.Unlock()
	if found {
		c.log.Warn("duplicate client id: two connections keep taking it from each other",
			"client", p.clientID, "address", p.address, "other", previous.address)
	}
}

// remove does nothing if another connection has taken p's client id over.
func (c *clients) remove(p *peer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.owners[p.clientID] == p {
		delete(c.owners, p.clientID)
		delete(c.takeovers, p.clientID)
		delete(c.duplicates, p.clientID)
	}
}

// countTakeoverLocked reports whether this takeover shows the id to be a duplicate.
func (c *clients) countTakeoverLocked(p, previous *peer) (found bool) {
	t := c.takeovers[p.clientID]
	known := t.isDuplicate(c.window)
	if t == nil {
		t = new(takeovers)
		c.takeovers[p.clientID] = t
	}
	latest := t.times[max(0, len(t.times)-duplicateTakeovers+1):]
	latest = slices.DeleteFunc(latest, func(at time.Time) bool { return time.Since(at) >= c.window })
	t.times, t.addresses = append(latest, time.Now()), [2]string{p.address, previous.address}

	found = !known && len(t.times) == duplicateTakeovers
	t.reported = known || found
	if found {
		c.duplicates[p.clientID] = t
		c.duplicatesFound++
	}
	return found
}

func (c *clients) noteToolLocked(p *peer) {
	visit := toolVisit{key: toolKey(p), Tool: report.Tool{
		Client: p.clientID, User: p.user, Address: p.address, Why: string(p.whyTool), Time: report.Time(time.Now()),
	}}
	others := slices.DeleteFunc(c.tools, func(other toolVisit) bool { return other.key == visit.key })
	c.tools = slices.Insert(others[:min(len(others), report.MaxListed-1)], 0, visit)
}

// toolKey returns what stays the same over a tool's connections.
func toolKey(p *peer) string {
	if !p.serverAssignedID {
		return p.clientID
	}
	// No client id holds a zero byte, so this key is no other tool's.
	return "\x00" + p.host() + " " + p.user
}

// unlistTool is for a client that has turned out to be no tool, but a device.
func (c *clients) unlistTool(p *peer, device string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p.becameDevice = device
	c.tools = slices.DeleteFunc(c.tools, func(visit toolVisit) bool { return visit.Client == p.clientID })
}

func (c *clients) duplicate(clientID string) *report.Duplicate {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.duplicates[clientID]; t.isDuplicate(c.window) {
		return &report.Duplicate{Client: clientID, Addresses: t.addresses}
	}
	return nil
}

func (c *clients) fillStatus(s *report.Status) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s.Broker.DuplicateIDs, s.Duplicates, s.Tools = c.duplicatesFound, []report.Duplicate{}, []report.Tool{}
	for id, t := range c.duplicates {
		if len(s.Duplicates) < report.MaxListed && t.isDuplicate(c.window) {
			s.Duplicates = append(s.Duplicates, report.Duplicate{Client: id, Addresses: t.addresses})
		}
	}
	slices.SortFunc(s.Duplicates, func(a, b report.Duplicate) int { return strings.Compare(a.Client, b.Client) })
	for _, visit := range c.tools {
		visit.Connected = c.owners[visit.Client] != nil
		s.Tools = append(s.Tools, visit.Tool)
	}
}

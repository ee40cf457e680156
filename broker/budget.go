package broker

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// holdBytes is roughly the memory that an outbox needs to refer to a message.
	holdBytes = 96

	// guaranteedQueueBytes is what a session may queue however low MaxQueuedBytes is.
	guaranteedQueueBytes = 8 << 10

	// A client counts as stalled once a message has been in memory for it this long.
	stallTime = time.Second
)

// A queueBudget is the memory that all outboxes share. When it is used up, it takes
// memory back from those who hold it. No message is refused for what others hold.
type queueBudget struct {
	limits    *Limits
	started   time.Time
	usedBytes atomic.Int64
	cache     messageCache
	transit   transitBudget // transit is apart from usedBytes.

	reclaiming sync.Mutex // reclaiming is held by the one goroutine that takes memory back.

	mu      sync.Mutex
	holders map[holder]struct{} // holders has every session that holds memory. One that holds none stays until usage is called.
}

// A holder keeps messages in memory that count against the budget. Sessions implement it.
type holder interface {
	// usage takes the holder off the budget's list if it holds nothing.
	usage() usage

	// shed lets go of messages until at most maxBytes are held.
	shed(maxBytes int)
}

// A usage is what one holder has in memory.
type usage struct {
	holder holder
	bytes  int    // bytes counts each message in full, even if others hold it too.
	cost   int    // cost divides each message among those who hold it.
	since  moment // since is when it got the oldest of them.
	parked bool   // parked is set if nothing will take the messages until the client is back.
}

func newQueueBudget(limits *Limits) *queueBudget {
	return &queueBudget{
		limits: limits, started: time.Now(), holders: map[holder]struct{}{},
		cache:   messageCache{messages: map[messageID]*sharedMessage{}},
		transit: transitBudget{maxBytes: int64(max(limits.MaxQueuedBytes/2, minTransitBytes))},
	}
}

func (b *queueBudget) now() moment { return time.Since(b.started) }

func (b *queueBudget) used() int { return int(b.usedBytes.Load()) }

func (b *queueBudget) exhausted() bool { return b.used() >= b.limits.MaxQueuedBytes }

// allows reports whether an outbox that holds queuedBytes has room for m in its own share.
func (b *queueBudget) allows(queuedBytes int, m *Message) bool {
	return queuedBytes < b.limits.MaxQueuedBytes/4 || queuedBytes+m.size() <= guaranteedQueueBytes
}

// hold counts m until a matching call of release.
func (b *queueBudget) hold(m *sharedMessage) {
	bytes := holdBytes
	if holders := m.holders.Add(1); holders == 1 {
		bytes += m.size()
	}
	b.usedBytes.Add(int64(bytes))
}

func (b *queueBudget) release(m *sharedMessage) {
	bytes := holdBytes
	if holders := m.holders.Add(-1); holders == 0 {
		bytes += m.size()
		b.cache.forget(m)
	}
	b.usedBytes.Add(-int64(bytes))
}

func (b *queueBudget) addHolder(h holder) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.holders[h] = struct{}{}
}

func (b *queueBudget) removeHolder(h holder) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.holders, h)
}

// makeRoom is called before more is held, without any session's lock. If the budget is
// used up it frees an eighth, so that going through all holders is rare.
func (b *queueBudget) makeRoom() {
	if !b.exhausted() {
		return
	}
	b.reclaiming.Lock()
	defer b.reclaiming.Unlock()
	if !b.exhausted() {
		return
	}
	stalled, recent := b.usages()
	target := b.limits.MaxQueuedBytes - b.limits.MaxQueuedBytes/8
	// Each stalled client keeps an equal part of a quarter of the budget, so that a flood
	// for others cannot take its few old messages.
	b.reclaim(stalled, target, b.limits.MaxQueuedBytes/4/max(len(stalled), 1))
	if b.exhausted() {
		// Any of these may be keeping up, and a low limit must still let the largest packets through.
		b.reclaim(recent, max(target, 2*b.limits.MaxPacketSize), 0)
	}
}

// usages returns those who hold memory, the longest waiting first.
func (b *queueBudget) usages() (stalled, recent []usage) {
	b.mu.Lock()
	holders := slices.Collect(maps.Keys(b.holders))
	b.mu.Unlock()
	now := b.now()
	for _, h := range holders {
		switch u := h.usage(); {
		case u.bytes == 0:
		case u.parked || now-u.since >= stallTime:
			stalled = append(stalled, u)
		default:
			recent = append(recent, u)
		}
	}
	bySince := func(x, y usage) int { return cmp.Compare(x.since, y.since) }
	slices.SortFunc(stalled, bySince)
	slices.SortFunc(recent, bySince)
	return stalled, recent
}

// reclaim sheds messages until at most target bytes are used. It caps each holder's cost, and
// halves the cap on each pass, down to minCost. So the largest holders lose messages first,
// and all who hold a shared message release it.
func (b *queueBudget) reclaim(usages []usage, target, minCost int) {
	maxCost := 0
	for _, u := range usages {
		maxCost = max(maxCost, u.cost)
	}
	for maxCost > minCost {
		maxCost = max(maxCost/2, minCost)
		for _, u := range usages {
			if b.used() <= target {
				return
			}
			if u.cost > maxCost {
				u.holder.shed(int(int64(u.bytes) * int64(maxCost) / int64(u.cost)))
			}
		}
	}
}

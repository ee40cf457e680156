package codec

import (
	"hash/maphash"
	"strings"
)

const (
	// aliasSize is what a Topic Alias adds to a PUBLISH: its identifier and its value.
	aliasSize = 3

	// maxAliasedTopic is the longest topic that gets an alias, which bounds their memory.
	maxAliasedTopic = 512

	// recentPerAlias is how many topics are remembered for each alias, to find those that repeat.
	recentPerAlias = 4

	// An alias may pass to another topic once idlePerAlias messages for each alias have been
	// sent without it. That is far above recentPerAlias, so a topic that repeats often enough
	// to get an alias also keeps it.
	idlePerAlias = 64
)

var topicSeed = maphash.MakeSeed()

// OutboundAliases chooses the topic aliases that a server uses on one connection.
//
// Setting an alias costs bytes, and pays only if its topic comes again. So a topic gets
// one when it is seen to repeat, and keeps it while it is in use. More topics than aliases
// do not push each other out: the rest are sent whole.
type OutboundAliases struct {
	limit   int
	byTopic map[string]uint16
	slots   []aliasSlot         // slots[i] belongs to the alias i+1. There are at most limit.
	recent  map[uint64]struct{} // recent holds the hashes of topics that were lately sent without an alias.
	sent    uint64              // sent counts the messages that could have had an alias.
	hand    int                 // hand is the slot that is next looked at for reuse.
}

type aliasSlot struct {
	topic    string
	lastUsed uint64 // lastUsed is a value of OutboundAliases.sent.
}

// NewOutboundAliases returns a table of up to limit aliases, or nil if limit is zero.
func NewOutboundAliases(limit int) *OutboundAliases {
	if limit <= 0 {
		return nil
	}
	return &OutboundAliases{limit: limit, byTopic: map[string]uint16{}, recent: map[uint64]struct{}{}}
}

// considers reports whether p could have an alias. Retained messages come in replays, where
// no topic repeats, so no time is spent on them.
func (a *OutboundAliases) considers(p *Publish) bool {
	return a != nil && !p.Retain && aliasSize < len(p.Topic) && len(p.Topic) <= maxAliasedTopic
}

// choose returns the alias to send a topic with, or zero, and whether the client knows it already.
func (a *OutboundAliases) choose(topic string) (alias uint16, known bool) {
	a.sent++
	alias, known = a.byTopic[topic]
	if known {
		a.slots[alias-1].lastUsed = a.sent
		return alias, true
	}
	repeated := a.remember(topic)
	if !repeated {
		return 0, false
	}
	return a.assign(topic), false
}

// remember adds a topic to the recent ones, and reports whether it was among them.
func (a *OutboundAliases) remember(topic string) (repeated bool) {
	hash := maphash.String(topicSeed, topic)
	if _, ok := a.recent[hash]; ok {
		return true
	}
	if len(a.recent) >= a.limit*recentPerAlias {
		clear(a.recent)
	}
	a.recent[hash] = struct{}{}
	return false
}

// assign gives a topic an alias that is free or idle. It returns zero if it finds none.
func (a *OutboundAliases) assign(topic string) uint16 {
	i := len(a.slots)
	if i < a.limit {
		a.slots = append(a.slots, aliasSlot{})
	} else {
		i, a.hand = a.hand, (a.hand+1)%a.limit
		if a.sent-a.slots[i].lastUsed < uint64(a.limit)*idlePerAlias {
			return 0
		}
		delete(a.byTopic, a.slots[i].topic)
	}
	topic = strings.Clone(topic) // It may be a part of a much larger string.
	a.slots[i], a.byTopic[topic] = aliasSlot{topic, a.sent}, uint16(i+1)
	return uint16(i + 1)
}

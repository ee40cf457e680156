package broker

import (
	"maps"
	"slices"
)

// unreleasedIDs holds the packet ids of a client's QoS 2 messages that await its PUBREL.
// The session's lock guards it. The zero value is empty.
type unreleasedIDs struct {
	ids       map[uint16]unreleasedID
	logged    int // logged and recovered count the ids that have the flag of the same name.
	recovered int
}

type unreleasedID struct {
	since  moment
	logged bool // logged is set if the id is part of the session's state in the QueueLog.

	// recovered is set if the id was read from the QueueLog. Its PUBREL may have come just
	// before a crash, and the client may since have given it to another message.
	recovered bool
}

// repeats reports whether a QoS 2 message has been received before.
func (u *unreleasedIDs) repeats(id uint16, dup bool) bool {
	known, found := u.ids[id]
	return found && (dup || !known.recovered)
}

// full reports whether the client has used up its Receive Maximum.
func (u *unreleasedIDs) full() bool { return len(u.ids)-u.recovered >= receiveMaximum }

func (u *unreleasedIDs) put(id uint16, value unreleasedID) {
	u.remove(id)
	if u.ids == nil {
		u.ids = map[uint16]unreleasedID{}
	}
	u.ids[id] = value
	u.count(value, +1)
}

func (u *unreleasedIDs) remove(id uint16) (value unreleasedID, found bool) {
	value, found = u.ids[id]
	delete(u.ids, id)
	u.count(value, -1)
	return value, found
}

func (u *unreleasedIDs) count(value unreleasedID, sign int) {
	if value.logged {
		u.logged += sign
	}
	if value.recovered {
		u.recovered += sign
	}
}

// sorted returns either the ids that are logged, or the others.
func (u *unreleasedIDs) sorted(logged bool) []uint16 {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(u.ids)), func(id uint16) bool { return u.ids[id].logged != logged })
}

// markLogged flags the ids that are due, and reports whether there were any.
func (u *unreleasedIDs) markLogged(due func(since moment) bool) bool {
	before := u.logged
	for id, value := range u.ids {
		if !value.logged && due(value.since) {
			u.ids[id] = unreleasedID{since: value.since, logged: true}
			u.logged++
		}
	}
	return u.logged > before
}

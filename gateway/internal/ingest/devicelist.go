package ingest

import (
	"example.com/rollcall/gateway/internal/sources"
	"example.com/rollcall/internal/wire"
)

// maxUnlisted caps the online messages that wait for one hub's next list. Further ones
// bind nothing until they are sent again.
const maxUnlisted = 1024

// A deviceList is what a hub has last listed. Its size is bounded by that of a packet.
// A nil deviceList allows every device. The lock of [Statuses] guards it, but the maps of
// devices and groups are only ever replaced.
type deviceList struct {
	// devices is nil until the hub has listed them.
	devices, groups map[string]wire.Attributes

	// unlisted holds the online messages of ids that are not among devices. A hub says
	// that a renamed device is online before it lists the new name. It also leaves the
	// message of a removed device retained, which a bridge sends on each connection.
	unlisted map[string]Message
}

func (l *deviceList) hasGroup(id string) bool {
	if l == nil {
		return false
	}
	_, ok := l.groups[id]
	return ok
}

// lookup returns a device's attributes, and whether the list lets it be bound.
func (l *deviceList) lookup(id string) (attributes wire.Attributes, allowed bool) {
	if l == nil || l.devices == nil {
		return "", true
	}
	attributes, allowed = l.devices[id]
	return attributes, allowed
}

// postpone keeps an online message until the next list.
func (l *deviceList) postpone(m Message) {
	if len(l.unlisted) < maxUnlisted && len(m.Payload) <= maxOnlinePayload {
		l.unlisted[m.ID] = m
	}
}

// withdraw drops the message that waits for an id, if any.
func (l *deviceList) withdraw(id string) {
	if l != nil {
		delete(l.unlisted, id)
	}
}

// readListLocked stores a hub's list of devices or groups, and releases the lock while it
// parses. It returns nil if the payload is not such a list.
func (s *Statuses) readListLocked(m Message) *deviceList {
	var listed map[string]wire.Attributes
	s.withoutLock(func() { listed = s.sources.Listed(m.Topic, m.Payload) })
	if listed == nil {
		return nil
	}
	l := s.lists[m.ID]
	if l == nil {
		l = &deviceList{unlisted: map[string]Message{}}
		s.lists[m.ID] = l
	}
	if m.Kind == sources.ListsGroups {
		l.groups = listed
	} else {
		l.devices = listed
	}
	return l
}

package ingest

import (
	"cmp"
	"slices"
	"time"

	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/gateway/internal/sources"
	"example.com/rollcall/internal/wire"
)

// birthWindow is how long a Sparkplug node may pause between births before its other
// devices count as gone. Ending them at its own birth would make each rebirth an outage.
const birthWindow = 2 * time.Second

// A firmware applies one message of a source that may change a binding. It is used with
// the lock of statuses held, so that statuses and bindings change in the same order.
type firmware struct {
	statuses *Statuses
	rights   Rights
	// carrier is the link that the message came through.
	carrier *presence.Link
}

func (f firmware) apply(m Message) error {
	m.Hub = cmp.Or(m.Hub, f.statuses.peekLocked(m.ID).hub)
	list := f.statuses.lists[m.Hub]
	if m.Status {
		list.withdraw(m.ID)
	}
	switch {
	case list.hasGroup(m.ID):
	case m.binds():
		return f.online(m)
	case m.leaves():
		return f.offline(m)
	case !f.carrier.Open():
	case m.Status:
		f.unknownWord(m)
	case m.Kind == sources.Describes:
		f.describe(m)
	case m.Kind == sources.ListsDevices, m.Kind == sources.ListsGroups:
		f.list(m)
	}
	if m.State == sources.Heard && !m.Retained {
		hear(f.carrier, m)
	} else {
		f.carrier.Active()
	}
	return nil
}

// hear passes on a sign of life from a device, which is also one from its hub.
func hear(carrier *presence.Link, m Message) {
	if link := carrier.Relay(m.Hub); m.Kind == sources.Sparkplug {
		// Births are not retained, so data is all that shows a device to be still there
		// once a bridge or the gateway has been away.
		if m.Hub != "" {
			carrier.HeardAgain(m.Hub)
		}
		link.HeardAgain(m.ID)
	} else {
		link.Heard(m.ID)
	}
	if m.Hub != "" {
		carrier.Heard(m.Hub)
	}
}

func (f firmware) online(m Message) error {
	list := f.statuses.lists[m.Hub]
	attributes, listed := list.lookup(m.ID)
	if !listed {
		list.postpone(m)
		return nil
	}
	isNode := m.Kind == sources.Sparkplug && m.Hub == ""
	if isNode {
		_, earlier := f.statuses.behindLocked(m.ID)
		f.statuses.withoutLock(func() { f.carrier.ExpectBinds(m.ID, earlier, birthWindow) })
	}
	link := f.carrier.Relay(m.Hub)
	if err := f.bind(link, m, m.Hub, attributes); err != nil {
		return err
	}

	s, known := link.Standing(m.ID)
	if known && !m.Status {
		f.statuses.entryLocked(m.ID, s.Handle).announcedOn = m.Topic
	}
	switch {
	case !known:
	case m.Status:
		f.statuses.noteLocked(m, s.Handle, f.carrier.PeerID())
		f.resume(m.ID)
		if !s.Bound && !f.statuses.peekLocked(m.Hub).sparesChildren {
			return ErrOutOfDate
		}
	case isNode:
		f.noteBirth(m, s.Handle)
	case m.Kind == sources.Sparkplug:
		f.statuses.setHubLocked(f.statuses.entryLocked(m.ID, s.Handle), m.Hub)
	}
	return nil
}

// resume binds the devices that a hub has left online, since it does not announce them again.
func (f firmware) resume(hub string) {
	if devices, _ := f.statuses.behindLocked(hub); len(devices) > 0 {
		f.statuses.withoutLock(func() { f.carrier.Relay(hub).Resume(f.allowed(devices)) })
	}
}

// allowed keeps the devices that the carrier may bind. It is called without the lock.
func (f firmware) allowed(devices []presence.Handle) []presence.Handle {
	return slices.DeleteFunc(devices, func(d presence.Handle) bool {
		return !f.rights.MayHold(d.ID(), f.statuses.sourceTopic(d.ID()))
	})
}

// bind binds a device through a link, unless its hub has said that it is offline. A bridge
// sends the retained messages of a dead hub's devices, which still say online.
func (f firmware) bind(link *presence.Link, m Message, hub string, attributes wire.Attributes) error {
	id, bind := m.ID, link.Bind
	if m.Retained {
		bind = link.Restate
	}
	if link != f.carrier && f.statuses.peekLocked(hub).saidOffline {
		err := link.BindLost(id)
		if attributes != "" {
			link.Describe(id, attributes)
		}
		return err
	}
	err := bind(id, wire.Bind{Attributes: attributes, SetAttributes: attributes != ""})
	if err != nil && attributes != "" {
		err = bind(id, wire.Bind{}) // If the attributes do not fit, the device is bound without them.
	}
	if err == nil && hub != "" && !m.Retained {
		f.carrier.Heard(hub)
	}
	return err
}

func (f firmware) noteBirth(m Message, node presence.Handle) {
	st := f.statuses.entryLocked(m.ID, node)
	if st.bornThrough != f.carrier {
		st.births, st.bornThrough = nil, f.carrier
	}
	if number, ok := sources.SessionNumber(m.Payload); !ok {
		st.births = nil
	} else if len(st.births) == 0 || st.births[0] != number {
		st.births = append([]uint64{number}, st.births[:min(len(st.births), 1)]...)
	}
}

// isLateDeath reports whether an NDEATH has the bdSeq of the node's previous session. A will
// that crosses a bridge can arrive after the next NBIRTH. Any other number is believed, since
// some clients do not pair their births and deaths as they should. So is any number after a
// break in the bridge, during which the node may have begun to count again.
func (f firmware) isLateDeath(m Message) bool {
	if m.Kind != sources.Sparkplug {
		return false
	}
	number, ok := sources.SessionNumber(m.Payload)
	st := f.statuses.peekLocked(m.ID)
	return ok && st.bornThrough == f.carrier && slices.Index(st.births, number) == 1
}

// isOnOldTopic reports whether m is on one status topic of a device that is online on
// another. A renamed hub leaves its old topic retained as offline, and a bridge sends both.
func (f firmware) isOnOldTopic(m Message) bool {
	st := f.statuses.peekLocked(m.ID)
	return m.Status && st.online != "" && st.topic != m.Topic && st.carrier == f.carrier.PeerID()
}

func (f firmware) offline(m Message) error {
	if f.isLateDeath(m) || f.isOnOldTopic(m) {
		return nil
	}
	if m.Takes != "" {
		f.statuses.withoutLock(func() { f.carrier.DropChildren(m.ID, m.Takes) })
	}
	link := f.carrier.Relay(m.Hub)
	// Some firmware says "offline" before each sleep. If a rule gives the device a ttl,
	// its own word for offline therefore leaves the lease running.
	s, _ := link.Standing(m.ID)
	isOwnWord := m.ID == link.PeerID() || link.IsRemote() && m.Hub == ""
	sleeps := s.Leased && (m.State == sources.Asleep || m.Status && isOwnWord && s.AlwaysLeased)
	switch {
	case sleeps && !link.Open():
		return presence.ErrLinkEnded
	case sleeps && m.State == sources.Asleep:
		f.noteSparing(m, s.Handle)
		return nil // "Asleep" is true of a device under a lease, and so is passed on.
	case sleeps:
		return ErrOutOfDate
	}

	f.loseHub(m, s)
	if link.IsRemote() {
		return f.offlineAtRemote(m, link)
	}
	if err := link.Remove(m.ID); err != nil || !m.Status {
		return err
	}
	s, _ = link.Standing(m.ID)
	if s.Bound {
		return ErrOutOfDate
	}
	f.statuses.noteLocked(m, s.Handle, f.carrier.PeerID())
	return nil
}

// loseHub drops the devices behind the one that m says has gone.
func (f firmware) loseHub(m Message, s presence.Standing) {
	if !s.Superseded {
		f.noteSparing(m, s.Handle)
	}
	f.statuses.withoutLock(func() { f.carrier.LoseHub(m.ID) })
}

// noteSparing must come before a hub's devices are lost, since their topics are corrected at once.
func (f firmware) noteSparing(m Message, hub presence.Handle) {
	if m.Kind == sources.Homie {
		f.statuses.entryLocked(m.ID, hub).sparesChildren = sources.SparesChildren(m.Signal, m.Payload)
	}
}

// unknownWord handles a status payload that is empty or that the source does not know.
// It forgets the last online payload, so that the gateway does not write it back.
func (f firmware) unknownWord(m Message) {
	if st := f.statuses.byDevice[m.ID]; st != nil && st.topic == m.Topic {
		st.online = ""
	}
	if len(m.Payload) == 0 && !f.isOnOldTopic(m) {
		f.cleared(m)
	}
}

// cleared handles an empty status. A hub clears the topic of a device that it has renamed or
// removed, and a Homie 5 device removes itself in that way. Anyone else is only tidying up.
func (f firmware) cleared(m Message) {
	link := f.carrier.Relay(m.Hub)
	s, _ := link.Standing(m.ID)
	removesItself := m.Kind == sources.Homie && m.ID == f.carrier.PeerID()
	if !s.IsHub && !removesItself || link.IsRemote() && m.Hub == "" && m.Kind != sources.Homie {
		return
	}
	f.loseHub(m, s)
	// If the link has ended meanwhile, the device has gone with it.
	if s.IsHub {
		_ = link.Remove(m.ID)
	}
	if removesItself {
		_ = f.carrier.Remove(m.ID)
	}
}

// describe moves a device behind the hub that its description names, if the carrier may speak for that hub.
func (f firmware) describe(m Message) {
	hub, ok := f.statuses.sources.Root(m.Topic, m.Payload)
	if !ok || hub == m.Hub {
		return
	}
	if hub != "" && !f.rights.MayHold(hub, cmp.Or(f.statuses.sourceTopicLocked(hub), m.Topic)) {
		return
	}
	s, _ := f.carrier.Relay(m.Hub).Standing(m.ID)
	f.statuses.setHubLocked(f.statuses.entryLocked(m.ID, s.Handle), hub)
	if s.IsHub {
		// The device is known, so only a link that has ended meanwhile can refuse it.
		_ = f.bind(f.carrier.Relay(hub), m, hub, "")
	}
}

// holdToList gives a device its attributes from the hub's list, or unbinds it if it is not listed. It is
// called without the lock.
func (f firmware) holdToList(list *deviceList, hub, id string) {
	f.statuses.mu.Lock()
	defer f.statuses.mu.Unlock()
	switch attributes, listed := list.lookup(id); {
	case !listed || list.hasGroup(id):
		if st := f.statuses.byDevice[id]; st != nil && st.online != "" {
			st.online = ""
			_ = f.carrier.Relay(hub).Remove(id) // If the link has ended meanwhile, the device has gone with it.
		}
	case attributes != "":
		f.carrier.Relay(hub).Describe(id, attributes)
	}
}

// list applies a hub's new list of devices or groups: it unbinds the devices that are
// missing, and binds those whose online message was waiting for the list.
func (f firmware) list(m Message) {
	list := f.statuses.readListLocked(m)
	if list == nil {
		return
	}
	online, others := f.statuses.behindLocked(m.ID)
	listed := deviceList{devices: list.devices, groups: list.groups}
	f.statuses.withoutLock(func() {
		for _, d := range f.allowed(append(online, others...)) {
			f.holdToList(&listed, m.ID, d.ID())
		}
	})
	for id, online := range list.unlisted {
		if _, listed := list.lookup(id); listed && f.rights.MayHold(id, online.Topic) {
			list.withdraw(id)
			// The message has been acknowledged, so a refusal has nobody to go to. The
			// hub's next word for the device is refused in the usual way.
			_ = f.online(online)
		}
	}
}

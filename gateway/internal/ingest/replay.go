package ingest

import (
	"cmp"
	"time"

	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/gateway/internal/sources"
)

// replayTime is how long after connecting a bridge may still be sending its retained
// messages, which look like any others.
const replayTime = 10 * time.Second

// A replay picks out, among the retained messages that a bridge begins with, its copies of
// the statuses of devices that are not on its broker. A nil replay holds nothing back.
type replay struct {
	bridge presence.Peer
	// end is when the bridge is taken to have sent its retained messages.
	end time.Time
	// doubted holds the online messages of devices that were last connected to the gateway,
	// and are gone. Such a message is an old copy, unless the device has moved to the bridge's
	// broker. There is at most one for each device.
	doubted map[string]Message
}

func newReplay(bridge presence.Peer) *replay {
	return &replay{bridge: bridge, end: time.Now().Add(replayTime), doubted: map[string]Message{}}
}

// holdsBack reports whether m is to be dropped, given what is known of its device.
func (r *replay) holdsBack(m Message, st status) bool {
	if r == nil || !m.Status {
		return false
	}
	delete(r.doubted, m.ID)
	if time.Now().After(r.end) || !st.isDevice() || st.carrier == r.bridge.ID {
		return false
	}
	if st.device.Present() {
		return true // Bound to the bridge as well, the device would outlive its connection.
	}
	// A record names no tool, so after a restart a tool's own devices look local too.
	if !m.binds() || !st.wasLocal() || r.bridge.Tool || len(m.Payload) > maxOnlinePayload {
		return false
	}
	m.Hub = cmp.Or(m.Hub, st.hub)
	r.doubted[m.ID] = m
	return true
}

// confirm returns the doubted messages that a live sign of life shows to be true: that of the
// device's hub, and then its own.
func (r *replay) confirm(heard Message) (confirmed []Message) {
	if r == nil || len(r.doubted) == 0 || heard.State != sources.Heard || !time.Now().After(r.end) {
		return nil
	}
	for _, id := range []string{cmp.Or(heard.Hub, r.doubted[heard.ID].Hub), heard.ID} {
		if m, ok := r.doubted[id]; ok {
			confirmed = append(confirmed, m)
			delete(r.doubted, id)
		}
	}
	return confirmed
}

package embedded

import (
	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/internal/accounts"
	"example.com/rollcall/internal/wire"
)

// MayRead implements [broker.Peer]. A bridge is not sent the status topics that came through
// it. What the gateway retains there is an old copy or its own guess, and would replace the
// truth on the device's own broker.
func (p *peer) MayRead(topic string) bool {
	return p.grantAllows(p.grant.Load(), topic) && (!p.bridge || !p.server.cfg.Ingest.Statuses().CameThrough(topic, p.deviceID))
}

// grantAllows goes by the labels that the topic's device has now, so that a change of label
// applies to the next message.
func (p *peer) grantAllows(grant *accounts.Grant, topic string) bool {
	if !grant.NeedsLabels() {
		return grant.MayRead(topic)
	}
	id, _, ok := wire.SplitDeviceTopic(topic)
	if !ok {
		id, _ = wire.PresenceID(topic)
	}
	return grant.MayReadLabelled(topic, p.server.cfg.Records.Labels(id))
}

// AppendFeedPayload implements [broker.FeedPeer]. A record is judged by its own labels, so a
// device's new owner gets nothing from before. Its former owner gets an empty payload, as if
// the device had been forgotten.
func (p *peer) AppendFeedPayload(b []byte, e broker.Entry, replay bool) (_ []byte, send bool) {
	grant := p.grant.Load()
	if !grant.Confined() {
		if !grant.MayRead(e.Topic) {
			return b, false
		}
		return presenceFeed{}.AppendPayload(b, e), true
	}
	if e.Value == "" {
		return b, p.sent.withdraw(e.Topic, e.Seq, &p.server.sentTopics) || grant.MayRead(e.Topic)
	}
	r := records.Decode(e.Seq, e.Topic, e.Value)
	if !grant.MayReadLabelled(e.Topic, r.Labels) {
		if replay {
			return b, false
		}
		// The former labels cover a record that an earlier connection of the session was sent.
		return b, p.sent.withdraw(e.Topic, e.Seq, &p.server.sentTopics) || grant.MayReadLabelled(e.Topic, records.FormerLabels(e.Value))
	}
	if grant.NeedsLabels() {
		p.sent.add(e.Topic, &p.server.sentTopics)
	}
	if r.Via != "" && !p.grantAllows(grant, wire.PresenceTopic(r.Via)) {
		r.Via = ""
	}
	return r.AppendJSON(b), true
}

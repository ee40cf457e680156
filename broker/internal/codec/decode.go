package codec

import (
	"strings"

	"github.com/mochi-mqtt/server/v2/packets"

	"example.com/rollcall/internal/topic"
)

// The Subscription Options. MQTT 3 has only the QoS.
const (
	optionQoS               = 0x03
	optionNoLocal           = 0x04
	optionRetainAsPublished = 0x08
	optionRetainHandling    = 0x30
	optionsReserved         = 0xC0
)

// A Decoder decodes the packets that follow the CONNECT of one connection. Each method
// takes a header of the matching type, and the body that followed it. What it returns
// beside an error has no meaning.
type Decoder struct {
	Version         Version
	MaxTopicAliases int // MaxTopicAliases is the Topic Alias Maximum in the CONNACK.

	aliases map[uint32]string // aliases holds the topic of each alias that the client has set.
}

func (d *Decoder) open(h Header, body []byte) fieldReader {
	r := fieldReader{packet: h.Type, version: d.Version, rest: body}
	r.checkFlags(h)
	return r
}

// Publish decodes a PUBLISH. Its Payload is a part of body. Its Topic is filled in also
// if the client sent an alias, so every check of a topic holds for aliases too.
func (d *Decoder) Publish(h Header, body []byte) (Publish, error) {
	r := d.open(h, body)
	p := Publish{QoS: h.flags >> 1 & 3, Retain: h.flags&flagRetain != 0}
	if p.QoS == 3 {
		r.fail(MalformedPacket, "there is no QoS 3")
	}
	p.Topic = string(r.text("topic"))
	if topic.HasWildcard(p.Topic) {
		r.fail(ProtocolError, "the topic holds a wildcard")
	}
	if p.QoS > 0 { // Like Mosquitto, we ignore DUP at QoS 0.
		p.PacketID, p.Dup = r.packetID(), h.flags&flagDup != 0
	}
	var ps properties
	ps.read(&r, inPublish)
	ps.applyTo(&p)
	if ps.present[packets.PropTopicAlias] {
		p.Topic = d.resolveAlias(&r, ps.numbers[packets.PropTopicAlias], p.Topic)
	}
	if p.Topic == "" {
		r.fail(ProtocolError, "it has no topic, and no alias that was given one")
	}
	p.Payload = r.rest
	return p, r.err
}

// resolveAlias returns the topic that an alias stands for. A name that is not empty sets it first.
func (d *Decoder) resolveAlias(r *fieldReader, alias uint32, name string) string {
	switch {
	case alias == 0 || int(alias) > d.MaxTopicAliases:
		r.fail(TopicAliasInvalid, "the alias is %d, and max_topic_aliases is %d", alias, d.MaxTopicAliases)
	case name == "":
	case d.aliases == nil:
		d.aliases = map[uint32]string{alias: name}
	default:
		d.aliases[alias] = name
	}
	return d.aliases[alias]
}

// Ack decodes a PUBACK, PUBREC, PUBREL or PUBCOMP.
func (d *Decoder) Ack(h Header, body []byte) (Ack, error) {
	r := d.open(h, body)
	ack := Ack{Type: h.Type, PacketID: r.packetID()}
	ack.Code, _ = r.reason(inAck)
	return ack, r.finish()
}

// Subscribe decodes a SUBSCRIBE. It leaves the syntax of the filters to its caller,
// who refuses a bad one alone.
func (d *Decoder) Subscribe(h Header, body []byte) (Subscribe, error) {
	r := d.open(h, body)
	request := Subscribe{PacketID: r.packetID()}
	var ps properties
	ps.read(&r, inSubscribe)
	requireFilter(&r)
	for r.more() {
		sub := readSubscription(&r)
		sub.ID = int(ps.numbers[packets.PropSubscriptionIdentifier])
		request.Subscriptions = append(request.Subscriptions, sub)
	}
	return request, r.err
}

func readSubscription(r *fieldReader) Subscription {
	filter, options := string(r.text("filter")), r.byte()
	if r.version == V31 {
		options &= optionQoS // MQTT 3.1 calls the other bits unused.
	}
	sub := Subscription{
		Filter:            filter,
		QoS:               options & optionQoS,
		NoLocal:           options&optionNoLocal != 0,
		RetainAsPublished: options&optionRetainAsPublished != 0,
		RetainHandling:    RetainHandling(options & optionRetainHandling >> 4),
	}
	switch {
	case options&optionsReserved != 0, r.version != V5 && options > 2:
		r.fail(MalformedPacket, "a filter has the options %#02x", options)
	case sub.QoS == 3:
		r.fail(ProtocolError, "there is no QoS 3")
	case sub.RetainHandling > SendNoRetained:
		r.fail(ProtocolError, "there is no Retain Handling 3")
	case sub.NoLocal && strings.HasPrefix(filter, SharePrefix):
		r.fail(ProtocolError, "a shared subscription cannot be No Local")
	}
	return sub
}

// Unsubscribe decodes an UNSUBSCRIBE.
func (d *Decoder) Unsubscribe(h Header, body []byte) (Unsubscribe, error) {
	r := d.open(h, body)
	request := Unsubscribe{PacketID: r.packetID()}
	new(properties).read(&r, inUnsubscribe)
	requireFilter(&r)
	for r.more() {
		request.Filters = append(request.Filters, string(r.text("filter")))
	}
	return request, r.err
}

// requireFilter refuses an empty list of filters, which only MQTT 3.1 has no rule against.
func requireFilter(r *fieldReader) {
	if !r.more() && r.version != V31 {
		r.fail(ProtocolError, "it has no filter")
	}
}

// Pingreq checks a PINGREQ.
func (d *Decoder) Pingreq(h Header, body []byte) error {
	r := d.open(h, body)
	return r.finish()
}

// Disconnect decodes a DISCONNECT.
func (d *Decoder) Disconnect(h Header, body []byte) (Disconnect, error) {
	r := d.open(h, body)
	code, ps := r.reason(inDisconnect)
	disconnect := Disconnect{Code: code}
	if ps.present[packets.PropSessionExpiryInterval] {
		disconnect.SessionExpiry = new(seconds(ps.numbers[packets.PropSessionExpiryInterval]))
	}
	return disconnect, r.finish()
}

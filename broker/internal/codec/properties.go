package codec

import (
	"bytes"

	"github.com/mochi-mqtt/server/v2/packets"
)

// A place is a set of the lists of properties that a client sends.
type place byte

const (
	inConnect place = 1 << iota
	inWill
	inPublish
	inAck
	inSubscribe
	inUnsubscribe
	inDisconnect

	inMessage = inWill | inPublish
	anywhere  = ^place(0)
)

// A dataType is how the value of a property is encoded.
type dataType byte

const (
	asBool dataType = iota // It is a byte that must be 0 or 1.
	asUint16
	asUint32
	asVarint
	asData
	asText
	asTopic
	asTextPair
)

// A propertyRule is what MQTT 5 demands of one property.
type propertyRule struct {
	name      string
	dataType  dataType
	allowed   place
	nonZero   bool
	forwarded bool // forwarded is set if a server passes the property on to subscribers.
}

// propertyIDs is above the identifier of every property that a client may send.
const propertyIDs = packets.PropMaximumPacketSize + 1

var propertyRules = [propertyIDs]propertyRule{
	packets.PropPayloadFormat:         {name: "Payload Format Indicator", dataType: asBool, allowed: inMessage, forwarded: true},
	packets.PropMessageExpiryInterval: {name: "Message Expiry Interval", dataType: asUint32, allowed: inMessage},
	packets.PropContentType:           {name: "Content Type", dataType: asText, allowed: inMessage, forwarded: true},
	packets.PropResponseTopic:         {name: "Response Topic", dataType: asTopic, allowed: inMessage, forwarded: true},
	packets.PropCorrelationData:       {name: "Correlation Data", dataType: asData, allowed: inMessage, forwarded: true},
	packets.PropSessionExpiryInterval: {name: "Session Expiry Interval", dataType: asUint32, allowed: inConnect | inDisconnect},
	packets.PropAuthenticationMethod:  {name: "Authentication Method", dataType: asText, allowed: inConnect},
	packets.PropAuthenticationData:    {name: "Authentication Data", dataType: asData, allowed: inConnect},
	packets.PropRequestProblemInfo:    {name: "Request Problem Information", dataType: asBool, allowed: inConnect},
	packets.PropWillDelayInterval:     {name: "Will Delay Interval", dataType: asUint32, allowed: inWill},
	packets.PropRequestResponseInfo:   {name: "Request Response Information", dataType: asBool, allowed: inConnect},
	packets.PropServerReference:       {name: "Server Reference", dataType: asText, allowed: inDisconnect},
	packets.PropReasonString:          {name: "Reason String", dataType: asText, allowed: inAck | inDisconnect},
	packets.PropReceiveMaximum:        {name: "Receive Maximum", dataType: asUint16, allowed: inConnect, nonZero: true},
	packets.PropTopicAliasMaximum:     {name: "Topic Alias Maximum", dataType: asUint16, allowed: inConnect},
	packets.PropTopicAlias:            {name: "Topic Alias", dataType: asUint16, allowed: inPublish},
	packets.PropUser:                  {name: "User Property", dataType: asTextPair, allowed: anywhere, forwarded: true},
	packets.PropMaximumPacketSize:     {name: "Maximum Packet Size", dataType: asUint32, allowed: inConnect, nonZero: true},

	// Only a server should put this one in a PUBLISH, but a client that passes on a message
	// with the properties that it came with does so too. Mosquitto drops it, and so do we.
	packets.PropSubscriptionIdentifier: {name: "Subscription Identifier", dataType: asVarint, allowed: inSubscribe | inPublish, nonZero: true},
}

// properties is one checked list of MQTT 5 properties.
type properties struct {
	present   [propertyIDs]bool
	numbers   [propertyIDs]uint32 // numbers holds the value of each integer, and zero for any other property.
	forwarded []byte              // forwarded holds a copy of the properties for subscribers, as they came.
}

// read reads a list, which only MQTT 5 has.
func (ps *properties) read(r *fieldReader, in place) {
	if r.version != V5 {
		return
	}
	encoded := r.take(int(r.varint()))
	list := fieldReader{packet: r.packet, version: r.version, rest: encoded}
	for list.more() {
		ps.readOne(&list, in)
	}
	if list.err != nil {
		r.rest, r.err = nil, list.err
	}
}

func (ps *properties) readOne(r *fieldReader, in place) {
	start := r.rest
	id := r.byte()
	if id >= propertyIDs || propertyRules[id].allowed&in == 0 {
		r.fail(MalformedPacket, "property %#02x does not belong there", id)
		return
	}
	rule := &propertyRules[id]
	if ps.present[id] && id != packets.PropUser {
		r.fail(ProtocolError, "the %s is given twice", rule.name)
		return
	}
	number, usable := rule.readValue(r)
	ps.present[id], ps.numbers[id] = true, number
	if rule.forwarded && usable {
		ps.forwarded = append(ps.forwarded, start[:len(start)-len(r.rest)]...)
	}
}

// readValue checks a value, and returns it if it is an integer. An empty topic is not
// usable: it is let pass, but a subscriber would be right to refuse it.
func (rule *propertyRule) readValue(r *fieldReader) (number uint32, usable bool) {
	switch rule.dataType {
	case asBool:
		number = r.integer(1)
	case asUint16:
		number = r.integer(2)
	case asUint32:
		number = r.integer(4)
	case asVarint:
		number = r.varint()
	case asData:
		r.data()
	case asText:
		r.text(rule.name)
	case asTextPair:
		r.text(rule.name)
		r.text(rule.name)
	case asTopic:
		name := r.text(rule.name)
		if bytes.ContainsAny(name, "+#") {
			r.fail(ProtocolError, "the %s holds a wildcard", rule.name)
		}
		return 0, len(name) > 0
	}
	if rule.nonZero && number == 0 || rule.dataType == asBool && number > 1 {
		r.fail(ProtocolError, "the %s cannot be %d", rule.name, number)
	}
	return number, true
}

// applyTo fills in what the properties of a PUBLISH or a will say about its message.
func (ps *properties) applyTo(p *Publish) {
	p.Expiry, p.Properties = seconds(ps.numbers[packets.PropMessageExpiryInterval]), string(ps.forwarded)
}

package codec

import (
	"errors"
	"reflect"
	"testing"
)

// These build packets that are valid but for their arguments.

func connect3(protocol, flags, afterID string) string {
	return frame(0x10, protocol+flags+"\x00\x00\x00\x01d"+afterID)
}

func connect5(flags, properties, afterID string) string {
	return frame(0x10, mqtt5+flags+"\x00\x00"+list(properties)+"\x00\x01d"+afterID)
}

func will5(properties string) string {
	return connect5("\x06", "", list(properties)+"\x00\x01w\x00\x00")
}

func publish5(properties string) string { return frame(0x30, "\x00\x01t"+list(properties)+"x") }

func subscribe3(first byte, options string) string { return frame(first, "\x00\x01\x00\x01a"+options) }

func subscribe5(properties, options string) string {
	return frame(0x82, "\x00\x01"+list(properties)+"\x00\x01a"+options)
}

// violations are the packets that must be refused. A rule is the number of a normative statement
// in the standard of that version, or of a section where the sentence has no number. MQTT 3.1
// numbers no statement, so its rows name their section.
var violations = []struct {
	version    Version
	rule, name string
	packet     string
	want       Code
}{
	{V31, "fixed header", "QoS 3", frame(0x36, "\x00\x01t\x00\x01"), MalformedPacket},
	{V31, "message identifiers", "packet id 0", frame(0x32, "\x00\x01t\x00\x00"), ProtocolError},
	{V31, "CONNECT", "password without a user", connect3(mqtt31, "\x42", "\x00\x01p"), ProtocolError},
	{V31, "CONNECT", "user name cut short", connect3(mqtt31, "\x82", "\x00\x02u"), MalformedPacket},
	{V31, "CONNECT", "name of a later version", connect3("\x00\x04MQTT\x03", "\x02", ""), UnsupportedVersion},
	{V31, "SUBSCRIBE", "subscription at QoS 3", subscribe3(0x82, "\x03"), MalformedPacket},

	{V311, "MQTT-1.5.3-1", "surrogate in a topic", frame(0x30, "\x00\x03\xed\xa0\x80"), MalformedPacket},
	{V311, "MQTT-1.5.3-2", "U+0000 in a topic", frame(0x30, "\x00\x01\x00"), MalformedPacket},
	{V311, "MQTT-2.2.2-2", "flags of CONNECT", frame(0x12, mqtt311+"\x02\x00\x00\x00\x01d"), MalformedPacket},
	{V311, "section 2.2.3", "length of five bytes", "\xc0\x80\x80\x80\x80\x00", MalformedPacket},
	{V311, "MQTT-2.3.1-1", "PUBLISH with id 0", frame(0x32, "\x00\x01t\x00\x00"), ProtocolError},
	{V311, "MQTT-2.3.1-1", "SUBSCRIBE with id 0", frame(0x82, "\x00\x00\x00\x01a\x00"), ProtocolError},
	{V311, "MQTT-2.3.1-1", "UNSUBSCRIBE with id 0", frame(0xa2, "\x00\x00\x00\x01a"), ProtocolError},
	{V311, "MQTT-2.3.1-6", "PUBACK with id 0", frame(0x40, "\x00\x00"), ProtocolError},
	{V311, "MQTT-3.1.2-1", "protocol name", connect3("\x00\x04MQTX\x04", "\x02", ""), UnsupportedVersion},
	{V311, "MQTT-3.1.2-2", "protocol level", connect3("\x00\x04MQTT\x06", "\x02", ""), UnsupportedVersion},
	{V311, "MQTT-3.1.2-3", "reserved Connect Flag", connect3(mqtt311, "\x03", ""), MalformedPacket},
	{V311, "MQTT-3.1.2-9", "will that is missing", connect3(mqtt311, "\x06", ""), MalformedPacket},
	{V311, "MQTT-3.1.2-13", "Will QoS without a will", connect3(mqtt311, "\x0a", ""), ProtocolError},
	{V311, "MQTT-3.1.2-14", "will at QoS 3", connect3(mqtt311, "\x1e", "\x00\x01w\x00\x00"), MalformedPacket},
	{V311, "MQTT-3.1.2-15", "Will Retain without a will", connect3(mqtt311, "\x22", ""), ProtocolError},
	{V311, "MQTT-3.1.2-18", "user without its flag", connect3(mqtt311, "\x02", "\x00\x01u"), MalformedPacket},
	{V311, "MQTT-3.1.2-19", "user that is missing", connect3(mqtt311, "\x82", ""), MalformedPacket},
	{V311, "MQTT-3.1.2-20", "password without its flag", connect3(mqtt311, "\x82", "\x00\x01u\x00\x01p"), MalformedPacket},
	{V311, "MQTT-3.1.2-21", "password that is missing", connect3(mqtt311, "\xc2", "\x00\x01u"), MalformedPacket},
	{V311, "MQTT-3.1.2-22", "password without a user", connect3(mqtt311, "\x42", "\x00\x01p"), ProtocolError},
	{V311, "MQTT-3.1.3-3", "no client id", frame(0x10, mqtt311+"\x02\x00\x00"), MalformedPacket},
	{V311, "MQTT-3.1.3-4", "client id not UTF-8", frame(0x10, mqtt311+"\x02\x00\x00\x00\x01\xff"), MalformedPacket},
	{V311, "MQTT-3.1.3-10", "will's topic not UTF-8", connect3(mqtt311, "\x06", "\x00\x01\xff\x00\x00"), MalformedPacket},
	{V311, "MQTT-3.1.3-11", "user not UTF-8", connect3(mqtt311, "\x82", "\x00\x01\xff"), MalformedPacket},
	{V311, "MQTT-3.3.1-4", "QoS 3", frame(0x36, "\x00\x01t\x00\x01"), MalformedPacket},
	{V311, "MQTT-3.3.2-2", "wildcard in a $ topic", frame(0x30, "\x00\x03$/+"), ProtocolError},
	{V311, "section 3.4.1", "PUBACK with a reason code", frame(0x40, "\x00\x01\x00"), MalformedPacket},
	{V311, "MQTT-3.6.1-1", "PUBREL with DUP", frame(0x6a, "\x00\x01"), MalformedPacket},
	{V311, "MQTT-3.8.1-1", "SUBSCRIBE with DUP", subscribe3(0x8a, "\x00"), MalformedPacket},
	{V311, "MQTT-3.8.3-1", "filter not UTF-8", frame(0x82, "\x00\x01\x00\x01\xff\x00"), MalformedPacket},
	{V311, "MQTT-3.8.3-3", "SUBSCRIBE without a filter", frame(0x82, "\x00\x01"), ProtocolError},
	{V311, "MQTT-3-8.3-4", "an option of MQTT 5", subscribe3(0x82, "\x04"), MalformedPacket},
	{V311, "MQTT-3-8.3-4", "subscription at QoS 3", subscribe3(0x82, "\x03"), MalformedPacket},
	{V311, "MQTT-3.10.1-1", "UNSUBSCRIBE with DUP", frame(0xaa, "\x00\x01\x00\x01a"), MalformedPacket},
	{V311, "MQTT-3.10.3-2", "UNSUBSCRIBE without a filter", frame(0xa2, "\x00\x01"), ProtocolError},
	{V311, "section 3.12.3", "PINGREQ with a body", frame(0xc0, "x"), MalformedPacket},
	{V311, "MQTT-3.14.1-1", "flags of DISCONNECT", frame(0xe2, ""), MalformedPacket},
	{V311, "section 3.14.2", "DISCONNECT with a reason code", frame(0xe0, "\x00"), MalformedPacket},
	{V311, "MQTT-4.7.3-1", "empty topic", frame(0x30, "\x00\x00"), ProtocolError},
	{V311, "MQTT-4.7.3-1", "will without a topic", connect3(mqtt311, "\x06", "\x00\x00\x00\x01x"), ProtocolError},

	{V5, "section 1.5.4", "topic longer than the packet", frame(0x30, "\xff\xffa"), MalformedPacket},
	{V5, "MQTT-1.5.4-1", "topic not UTF-8", frame(0x30, "\x00\x01\xff\x00"), MalformedPacket},
	{V5, "MQTT-1.5.4-2", "U+0000 in a Reason String", frame(0x40, "\x00\x01\x00"+list("\x1f\x00\x01\x00")), MalformedPacket},
	{V5, "section 1.5.5", "length out of range", "\x30\xff\xff\xff\xff\xff", MalformedPacket},
	{V5, "MQTT-1.5.5-1", "padded Property Length", frame(0x30, "\x00\x01t\x80\x00"), MalformedPacket},
	{V5, "MQTT-1.5.7-1", "User Property not UTF-8", publish5("\x26\x00\x01k\x00\x01\xff"), MalformedPacket},
	{V5, "MQTT-2.2.1-3", "PUBLISH with id 0", frame(0x32, "\x00\x01a\x00\x00\x00"), ProtocolError},
	{V5, "MQTT-2.2.1-5", "PUBREC with id 0", frame(0x50, "\x00\x00"), ProtocolError},
	{V5, "MQTT-2.2.1-5", "PUBREL with id 0", frame(0x62, "\x00\x00"), ProtocolError},
	{V5, "MQTT-2.2.1-5", "PUBCOMP with id 0", frame(0x70, "\x00\x00"), ProtocolError},
	{V5, "MQTT-2.2.2-1", "no Property Length", frame(0x30, "\x00\x01t"), MalformedPacket},
	{V5, "section 2.2.2.1", "properties past the packet", frame(0x30, "\x00\x01t\x03\x01\x01"), MalformedPacket},
	{V5, "section 2.2.2.1", "value past the properties", frame(0x30, "\x00\x01t\x01\x01\x01"), MalformedPacket},
	{V5, "section 2.2.2.2", "unknown property", publish5("\x7e\x00"), MalformedPacket},
	{V5, "section 2.2.2.2", "Will Delay in a PUBLISH", publish5("\x18\x00\x00\x00\x01"), MalformedPacket},
	{V5, "section 2.2.2.2", "Topic Alias in a will", will5("\x23\x00\x01"), MalformedPacket},
	{V5, "section 2.2.2.2", "Server Keep Alive in a CONNECT", connect5("\x02", "\x13\x00\x01", ""), MalformedPacket},
	{V5, "section 3.1.2", "CONNECT cut short", frame(0x10, mqtt5), MalformedPacket},
	{V5, "MQTT-3.1.2-3", "reserved Connect Flag", connect5("\x03", "", ""), MalformedPacket},
	{V5, "MQTT-3.1.2-11", "Will QoS without a will", connect5("\x0a", "", ""), ProtocolError},
	{V5, "MQTT-3.1.2-16", "user without its flag", connect5("\x02", "", "\x00\x01u"), MalformedPacket},
	{V5, "section 3.1.2.11.3", "Receive Maximum 0", connect5("\x02", "\x21\x00\x00", ""), ProtocolError},
	{V5, "section 3.1.2.11.3", "Receive Maximum twice", connect5("\x02", "\x21\x00\x01\x21\x00\x01", ""), ProtocolError},
	{V5, "section 3.1.2.11.4", "Maximum Packet Size 0", connect5("\x02", "\x27\x00\x00\x00\x00", ""), ProtocolError},
	{V5, "section 3.1.2.11.6", "Request Response Information 2", connect5("\x02", "\x19\x02", ""), ProtocolError},
	{V5, "section 3.1.2.11.7", "Request Problem Information 2", connect5("\x02", "\x17\x02", ""), ProtocolError},
	{V5, "section 3.1.3.2.3", "will's Payload Format twice", will5("\x01\x00\x01\x00"), ProtocolError},
	{V5, "MQTT-3.3.1-4", "QoS 3", frame(0x36, ""), MalformedPacket},
	{V5, "section 3.3.2.1", "no topic and no alias", frame(0x30, "\x00\x00\x00"), ProtocolError},
	{V5, "MQTT-3.3.2-2", "wildcard in a topic", frame(0x30, "\x00\x01+\x00"), ProtocolError},
	{V5, "section 3.3.2.3.2", "Payload Format 2", publish5("\x01\x02"), ProtocolError},
	{V5, "section 3.3.2.3.4", "Topic Alias twice", publish5("\x23\x00\x01\x23\x00\x01"), ProtocolError},
	{V5, "MQTT-3.3.2-8", "Topic Alias 0", publish5("\x23\x00\x00"), TopicAliasInvalid},
	{V5, "MQTT-3.3.2-9", "Topic Alias past the maximum", publish5("\x23\x00\x03"), TopicAliasInvalid},
	{V5, "MQTT-3.3.2-14", "wildcard in a Response Topic", publish5("\x08\x00\x01#"), ProtocolError},
	{V5, "section 3.3.2.3.9", "Content Type twice", publish5("\x03\x00\x00\x03\x00\x00"), ProtocolError},
	{V5, "section 3.3.4", "Topic Alias that was never set", frame(0x30, "\x00\x00\x03\x23\x00\x01"), ProtocolError},
	{V5, "section 3.4.2", "PUBACK cut short", frame(0x40, "\x00"), MalformedPacket},
	{V5, "section 3.4.3", "PUBACK with a payload", frame(0x40, "\x00\x01\x00\x00x"), MalformedPacket},
	{V5, "MQTT-3.6.1-1", "flags of PUBREL", frame(0x60, "\x00\x01"), MalformedPacket},
	{V5, "MQTT-3.8.1-1", "flags of SUBSCRIBE", frame(0x80, ""), MalformedPacket},
	{V5, "section 3.8.2.1.2", "Subscription Identifier 0", subscribe5("\x0b\x00", "\x00"), ProtocolError},
	{V5, "section 3.8.2.1.2", "Subscription Identifier twice", subscribe5("\x0b\x01\x0b\x02", "\x00"), ProtocolError},
	{V5, "section 3.8.3", "filter without options", subscribe5("", ""), MalformedPacket},
	{V5, "MQTT-3.8.3-2", "SUBSCRIBE without a filter", frame(0x82, "\x00\x01\x00"), ProtocolError},
	{V5, "section 3.8.3.1", "subscription at QoS 3", subscribe5("", "\x03"), ProtocolError},
	{V5, "section 3.8.3.1", "Retain Handling 3", subscribe5("", "\x30"), ProtocolError},
	{V5, "MQTT-3.8.3-4", "shared and No Local", frame(0x82, "\x00\x01\x00\x00\x0a$share/g/a\x04"), ProtocolError},
	{V5, "MQTT-3.8.3-5", "reserved option", subscribe5("", "\x40"), MalformedPacket},
	{V5, "MQTT-3.10.3-1", "filter not UTF-8", frame(0xa2, "\x00\x01\x00\x00\x01\xff"), MalformedPacket},
	{V5, "MQTT-3.10.3-2", "UNSUBSCRIBE without a filter", frame(0xa2, "\x00\x01\x00"), ProtocolError},
	{V5, "MQTT-3.14.1-1", "flags of DISCONNECT", frame(0xe1, ""), MalformedPacket},
	{V5, "section 3.14.2.2.3", "Reason String twice", frame(0xe0, "\x00"+list("\x1f\x00\x00\x1f\x00\x00")), ProtocolError},
	{V5, "section 3.14.3", "DISCONNECT with a payload", frame(0xe0, "\x00\x00x"), MalformedPacket},
}

// slips are accepted, and mean the same as another packet. Those of MQTT 3.1 are in what it allows
// or leaves open. The others break a rule, but harm nobody, and Mosquitto 2.0.11 accepts them.
var slips = []struct {
	version        Version
	rule, name     string
	packet, sameAs string
}{
	{V31, "fixed header", "SUBSCRIBE with DUP", subscribe3(0x8a, "\x01"), subscribe3(0x82, "\x01")},
	{V31, "fixed header", "UNSUBSCRIBE with DUP", frame(0xaa, "\x00\x01\x00\x01a"), frame(0xa2, "\x00\x01\x00\x01a")},
	{V31, "fixed header", "PUBREL with DUP", frame(0x6a, "\x00\x01"), frame(0x62, "\x00\x01")},
	{V31, "CONNECT", "flags of CONNECT", frame(0x1f, mqtt31+"\x02\x00\x00\x00\x01d"), connect3(mqtt31, "\x02", "")},
	{V31, "CONNECT", "unused Connect Flags", connect3(mqtt31, "\x3b", ""), connect3(mqtt31, "\x02", "")},
	{V31, "CONNECT", "user that is missing", connect3(mqtt31, "\xc2", ""), connect3(mqtt31, "\x02", "")},
	{V31, "CONNECT", "password that is missing", connect3(mqtt31, "\xc2", "\x00\x01u"), connect3(mqtt31, "\x82", "\x00\x01u")},
	{V31, "PUBACK", "PUBACK with more bytes", frame(0x40, "\x00\x01\x80"), frame(0x40, "\x00\x01")},
	{V31, "SUBSCRIBE", "SUBSCRIBE at QoS 0, with RETAIN", subscribe3(0x81, "\x01"), subscribe3(0x82, "\x01")},
	{V31, "SUBSCRIBE", "unused options", subscribe3(0x82, "\xfd"), subscribe3(0x82, "\x01")},
	{V31, "SUBSCRIBE", "SUBSCRIBE without a filter", frame(0x8a, "\x00\x01"), frame(0x82, "\x00\x01")},
	{V31, "DISCONNECT", "flags of DISCONNECT", frame(0xef, ""), frame(0xe0, "")},

	{V311, "MQTT-2.2.2-2", "flags of PUBACK", frame(0x42, "\x00\x01"), frame(0x40, "\x00\x01")},
	{V311, "MQTT-2.2.2-2", "flags of PINGREQ", frame(0xc2, ""), frame(0xc0, "")},
	{V311, "MQTT-3.3.1-2", "DUP at QoS 0", frame(0x38, "\x00\x01tx"), frame(0x30, "\x00\x01tx")},

	{V5, "MQTT-1.5.5-1", "padded Remaining Length", "\x40\x82\x00\x00\x01", frame(0x40, "\x00\x01")},
	{V5, "MQTT-2.1.3-1", "flags of PUBCOMP", frame(0x72, "\x00\x01"), frame(0x70, "\x00\x01")},
	{V5, "section 3.1.2.11.10", "Authentication Data alone", connect5("\x02", "\x16\x00\x01a", ""), connect5("\x02", "", "")},
	{V5, "MQTT-3.3.4-6", "Subscription Identifier in a PUBLISH", publish5("\x0b\x01"), publish5("")},
	{V5, "MQTT-3.5.2-1", "PUBREC with an unlisted code", frame(0x50, "\x00\x01\xff\x00"), frame(0x50, "\x00\x01\xff")},
	{V5, "MQTT-4.7.3-1", "empty Response Topic", publish5("\x08\x00\x00"), publish5("")},
}

func TestViolationIsRefusedWithItsCode(t *testing.T) {
	for _, tt := range violations {
		if _, _, err := decodePacket(tt.version, tt.packet); !errors.Is(err, tt.want) {
			t.Errorf("version %d, %s, %s: got error %v, want %v", tt.version, tt.rule, tt.name, err, tt.want)
		}
	}
}

func TestHarmlessSlipIsAccepted(t *testing.T) {
	for _, tt := range slips {
		got, _, err := decodePacket(tt.version, tt.packet)
		want, _, _ := decodePacket(tt.version, tt.sameAs)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("version %d, %s, %s: got %+v and error %v, want %+v", tt.version, tt.rule, tt.name, got, err, want)
		}
	}
}

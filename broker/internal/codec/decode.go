package codec

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"example.com/rollcall/internal/topic"
)

const (
	// ConnectPrefixSize is how much of a CONNECT's body [ConnectVersion] needs: the
	// longer of the two protocol names, and the protocol level.
	ConnectPrefixSize = len("\x00\x06MQIsdp\x03")

	// bridgeBit is set in the protocol level by Mosquitto's bridges.
	bridgeBit = 0x80

	// maxClientPacketSize is above any packet's size, and fits a 32-bit int.
	maxClientPacketSize = 1 << 30
)

// ConnectVersion returns the protocol level in the start of a CONNECT's body, so
// that the client can be refused in its own version without the rest being read.
func ConnectVersion(prefix []byte) Version {
	pk := packets.Packet{FixedHeader: packets.FixedHeader{Type: packets.Connect}}
	_ = decodeBody(&pk, prefix) // Decoding fails at the end of prefix, which is after the level.
	return Version(pk.ProtocolVersion &^ bridgeBit)
}

// DecodeConnect decodes the body of a CONNECT. The caller must also look at
// [Connect.Violation].
func DecodeConnect(body []byte) (*Connect, error) {
	pk := packets.Packet{FixedHeader: packets.FixedHeader{Type: packets.Connect}}
	if err := decodeBody(&pk, body); err != nil {
		return nil, err
	}
	params, properties := &pk.Connect, &pk.Properties
	c := &Connect{
		Version:    Version(pk.ProtocolVersion &^ bridgeBit),
		Bridge:     pk.ProtocolVersion&bridgeBit != 0,
		ClientID:   strings.Clone(params.ClientIdentifier),
		User:       string(params.Username),
		Password:   cloneOrNil(params.Password),
		CleanStart: params.Clean,
		KeepAlive:  seconds(uint32(params.Keepalive)),

		WillDelay:         seconds(params.WillProperties.WillDelayInterval),
		SessionExpiry:     seconds(properties.SessionExpiryInterval),
		ReceiveMaximum:    int(properties.ReceiveMaximum),
		MaxPacketSize:     int(min(properties.MaximumPacketSize, maxClientPacketSize)),
		OmitReasonStrings: properties.RequestProblemInfoFlag && properties.RequestProblemInfo == 0,
		AuthMethod:        strings.Clone(properties.AuthenticationMethod),

		Violation: validateConnect(pk),
	}
	if params.WillFlag {
		c.Will = &Publish{
			Topic:      strings.Clone(params.WillTopic),
			Payload:    cloneOrNil(params.WillPayload),
			QoS:        params.WillQos,
			Retain:     params.WillRetain,
			Expiry:     seconds(params.WillProperties.MessageExpiryInterval),
			Properties: forwardedProperties(&params.WillProperties),
		}
	}
	return c, nil
}

// validateConnect changes its own copy of the packet, because mochi refuses three
// things that are legal: a bridge, an empty password and a will with no payload.
func validateConnect(pk packets.Packet) error {
	pk.ProtocolVersion &^= bridgeBit
	pk.Connect.PasswordFlag = len(pk.Connect.Password) > 0
	pk.Connect.WillPayload = []byte("any")
	return check(pk.ConnectValidate())
}

// A Decoder decodes the packets that follow a client's CONNECT. Each method takes
// a header of the matching type, and the body that followed it.
type Decoder struct {
	Version Version
}

// Publish decodes a PUBLISH. Its Payload is a part of body. A wildcard in a topic
// that begins with $ is left to the caller, who refuses only that message.
func (d Decoder) Publish(h Header, body []byte) (Publish, error) {
	var pk packets.Packet
	if err := d.decode(&pk, h, body); err != nil {
		return Publish{}, err
	}
	if err := validatePublish(&pk); err != nil {
		return Publish{}, err
	}
	return Publish{
		Topic:      strings.Clone(pk.TopicName),
		Payload:    pk.Payload,
		QoS:        h.qos,
		Retain:     h.retain,
		Dup:        h.dup,
		PacketID:   pk.PacketID,
		Expiry:     seconds(pk.Properties.MessageExpiryInterval),
		Properties: forwardedProperties(&pk.Properties),
	}, nil
}

func validatePublish(pk *packets.Packet) error {
	switch properties := &pk.Properties; {
	case pk.FixedHeader.Qos > 0 && pk.PacketID == 0:
		return fmt.Errorf("%w: missing packet id", ProtocolError)
	case topic.HasWildcard(pk.TopicName) && !topic.IsSystem(pk.TopicName):
		return fmt.Errorf("%w: topic contains wildcards", ProtocolError)
	case pk.TopicName == "" && properties.TopicAlias == 0:
		return fmt.Errorf("%w: no topic or alias", ProtocolError)
	case properties.TopicAliasFlag: // No CONNACK offers topic aliases.
		return TopicAliasInvalid
	case len(properties.SubscriptionIdentifier) > 0:
		return fmt.Errorf("%w: only a server sends a subscription identifier in a PUBLISH", ProtocolError)
	}
	return nil
}

// Ack decodes a PUBACK, PUBREC, PUBREL or PUBCOMP.
func (d Decoder) Ack(h Header, body []byte) (Ack, error) {
	var pk packets.Packet
	if err := d.decode(&pk, h, body); err != nil {
		return Ack{}, err
	}
	return Ack{Type: h.Type, PacketID: pk.PacketID, Code: Code(pk.ReasonCode)}, nil
}

// Subscribe decodes a SUBSCRIBE. It leaves the syntax of the filters to its caller,
// who refuses a bad one alone.
func (d Decoder) Subscribe(h Header, body []byte) (Subscribe, error) {
	var pk packets.Packet
	if err := d.decode(&pk, h, body); err != nil {
		return Subscribe{}, err
	}
	if err := check(pk.SubscribeValidate()); err != nil {
		return Subscribe{}, err
	}
	subs := make([]Subscription, len(pk.Filters))
	for i, f := range pk.Filters {
		if RetainHandling(f.RetainHandling) > SendNoRetained {
			return Subscribe{}, fmt.Errorf("%w: there is no Retain Handling 3", ProtocolError)
		}
		subs[i] = Subscription{
			Filter: strings.Clone(f.Filter), QoS: f.Qos, ID: f.Identifier,
			NoLocal: f.NoLocal, RetainAsPublished: f.RetainAsPublished, RetainHandling: RetainHandling(f.RetainHandling),
		}
	}
	return Subscribe{PacketID: pk.PacketID, Subscriptions: subs}, nil
}

// Unsubscribe decodes an UNSUBSCRIBE.
func (d Decoder) Unsubscribe(h Header, body []byte) (Unsubscribe, error) {
	var pk packets.Packet
	if err := d.decode(&pk, h, body); err != nil {
		return Unsubscribe{}, err
	}
	if err := check(pk.UnsubscribeValidate()); err != nil {
		return Unsubscribe{}, err
	}
	filters := make([]string, len(pk.Filters))
	for i, f := range pk.Filters {
		filters[i] = strings.Clone(f.Filter)
	}
	return Unsubscribe{PacketID: pk.PacketID, Filters: filters}, nil
}

// Disconnect decodes a DISCONNECT.
func (d Decoder) Disconnect(h Header, body []byte) (Disconnect, error) {
	if d.Version == V5 && len(body) == 1 {
		return Disconnect{Code: Code(body[0])}, nil // Mochi skips a reason code that stands alone.
	}
	var pk packets.Packet
	if err := d.decode(&pk, h, body); err != nil {
		return Disconnect{}, err
	}
	disconnect := Disconnect{Code: Code(pk.ReasonCode)}
	if pk.Properties.SessionExpiryIntervalFlag {
		disconnect.SessionExpiry = new(seconds(pk.Properties.SessionExpiryInterval))
	}
	return disconnect, nil
}

// Auth checks an AUTH. Nothing in it is of use without enhanced authentication.
func (d Decoder) Auth(h Header, body []byte) error {
	var pk packets.Packet
	if err := d.decode(&pk, h, body); err != nil {
		return err
	}
	return check(pk.AuthValidate())
}

func (d Decoder) decode(pk *packets.Packet, h Header, body []byte) error {
	pk.ProtocolVersion, pk.FixedHeader = byte(d.Version), h.toMochi()
	return decodeBody(pk, body)
}

// decodeBody fills in a packet whose header is set. The strings and bytes that it
// puts there point into body, so they must be copied before they leave the package.
func decodeBody(pk *packets.Packet, body []byte) (err error) {
	defer func() {
		// Mochi reads past the end of some packets that are cut short.
		if p := recover(); p != nil {
			err = fmt.Errorf("%w: %v", MalformedPacket, p)
		}
	}()
	switch Type(pk.FixedHeader.Type) {
	case TypeConnect:
		err = pk.ConnectDecode(body)
	case TypePublish:
		err = pk.PublishDecode(body)
	case TypePuback, TypePubrec, TypePubrel, TypePubcomp:
		err = pk.PubackDecode(body) // All four have the same layout.
	case TypeSubscribe:
		err = pk.SubscribeDecode(body)
	case TypeUnsubscribe:
		err = pk.UnsubscribeDecode(body)
	case TypeDisconnect:
		err = pk.DisconnectDecode(body)
	case TypeAuth:
		err = pk.AuthDecode(body)
	}
	return fromMochi(err)
}

// forwardedProperties returns the value of [Publish.Properties].
func forwardedProperties(p *packets.Properties) string {
	if !p.PayloadFormatFlag && p.ContentType == "" && p.ResponseTopic == "" && len(p.CorrelationData) == 0 && len(p.User) == 0 {
		return ""
	}
	forwarded := packets.Properties{
		PayloadFormat: p.PayloadFormat, PayloadFormatFlag: p.PayloadFormatFlag, ContentType: p.ContentType,
		ResponseTopic: p.ResponseTopic, CorrelationData: p.CorrelationData, User: p.User,
	}
	var buf bytes.Buffer
	forwarded.Encode(packets.Publish, packets.Mods{AllowResponseInfo: true}, &buf, 0)
	_, lengthSize := binary.Uvarint(buf.Bytes())
	return string(buf.Bytes()[lengthSize:])
}

func seconds(n uint32) time.Duration { return time.Duration(n) * time.Second }

func cloneOrNil(b []byte) []byte { return append([]byte(nil), b...) }

package codec

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/mochi-mqtt/server/v2/packets"
)

// Forwarded is the decoded form of [Publish.Properties].
type Forwarded struct {
	UTF8            bool
	ContentType     string
	ResponseTopic   string
	CorrelationData []byte
	User            [][2]string
}

// DecodeForwarded reads properties that have been checked.
func DecodeForwarded(encoded string) (f Forwarded) {
	for r := (fieldReader{rest: []byte(encoded)}); r.more(); {
		switch r.byte() {
		case packets.PropPayloadFormat:
			f.UTF8 = r.byte() == 1
		case packets.PropContentType:
			f.ContentType = string(r.data())
		case packets.PropResponseTopic:
			f.ResponseTopic = string(r.data())
		case packets.PropCorrelationData:
			f.CorrelationData = bytes.Clone(r.data())
		case packets.PropUser:
			f.User = append(f.User, [2]string{string(r.data()), string(r.data())})
		}
	}
	return f
}

// Encode returns the properties that are set, checked as those of a client are.
func (f Forwarded) Encode() (string, error) {
	var b []byte
	longest := 0
	add := func(id byte, values ...string) {
		b = append(b, id)
		for _, v := range values {
			b, longest = append(binary.BigEndian.AppendUint16(b, uint16(len(v))), v...), max(longest, len(v))
		}
	}
	if f.UTF8 {
		b = append(b, packets.PropPayloadFormat, 1)
	}
	if f.ContentType != "" {
		add(packets.PropContentType, f.ContentType)
	}
	if f.ResponseTopic != "" {
		add(packets.PropResponseTopic, f.ResponseTopic)
	}
	if len(f.CorrelationData) > 0 {
		add(packets.PropCorrelationData, string(f.CorrelationData))
	}
	for _, pair := range f.User {
		add(packets.PropUser, pair[0], pair[1])
	}
	if longest > math.MaxUint16 {
		return "", fmt.Errorf("a property has %d bytes, where MQTT allows %d", longest, math.MaxUint16)
	}
	var checked properties
	r := fieldReader{packet: TypePublish, version: V5, rest: b}
	for r.more() {
		checked.readOne(&r, inPublish)
	}
	return string(checked.forwarded), r.err
}

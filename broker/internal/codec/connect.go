package codec

import (
	"github.com/mochi-mqtt/server/v2/packets"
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

// The Connect Flags.
const (
	connectReserved   = 0x01
	connectCleanStart = 0x02
	connectWill       = 0x04
	connectWillQoS    = 0x18
	connectWillRetain = 0x20
	connectPassword   = 0x40
	connectUser       = 0x80
)

var protocolNames = map[Version]string{V31: "MQIsdp", V311: "MQTT", V5: "MQTT"}

// ConnectVersion returns the protocol level in the start of a CONNECT's body, so
// that the client can be refused in its own version without the rest being read.
func ConnectVersion(prefix []byte) Version {
	var c Connect
	c.readProtocol(&fieldReader{packet: TypeConnect, rest: prefix})
	return c.Version
}

// DecodeConnect decodes a CONNECT. With an error it returns the fields that came before
// the fault, so that the client can be refused in its own version.
func DecodeConnect(h Header, body []byte) (*Connect, error) {
	c, r := new(Connect), &fieldReader{packet: TypeConnect, rest: body}
	c.readProtocol(r)
	r.version = c.Version
	r.checkFlags(h)
	flags := readConnectFlags(r)
	c.CleanStart = flags&connectCleanStart != 0
	c.KeepAlive = seconds(r.integer(2))
	c.readProperties(r)
	c.ClientID = string(r.text("client id"))
	if flags&connectWill != 0 {
		c.readWill(r, flags)
	}

	// In MQTT 3.1 the packet may end before a user name or a password that its flags announce.
	present := func(flag byte) bool { return flags&flag != 0 && (r.more() || c.Version != V31) }
	if present(connectUser) {
		c.User = string(r.text("user name"))
	}
	if present(connectPassword) {
		c.Password = cloneOrNil(r.data())
		if flags&connectUser == 0 && c.Version != V5 {
			r.fail(ProtocolError, "it has a password but no user name")
		}
	}
	return c, r.finish()
}

func (c *Connect) readProtocol(r *fieldReader) {
	name, level := string(r.data()), r.byte()
	c.Version, c.Bridge = Version(level&^bridgeBit), level&bridgeBit != 0
	if want, known := protocolNames[c.Version]; !known || name != want {
		r.fail(UnsupportedVersion, "protocol %.16q at level %d is not MQTT 3.1, 3.1.1 or 5", name, c.Version)
	}
}

func readConnectFlags(r *fieldReader) byte {
	flags := r.byte()
	switch hasWill := flags&connectWill != 0; {
	case hasWill && flags&connectWillQoS == connectWillQoS:
		r.fail(MalformedPacket, "the will has QoS 3")
	case r.version == V31: // It gives no value for the flags that are not in use.
	case flags&connectReserved != 0:
		r.fail(MalformedPacket, "the reserved Connect Flag is set")
	case !hasWill && flags&(connectWillQoS|connectWillRetain) != 0:
		r.fail(ProtocolError, "it has Will QoS or Will Retain but no will")
	}
	return flags
}

func (c *Connect) readProperties(r *fieldReader) {
	var ps properties
	ps.read(r, inConnect)
	c.SessionExpiry = seconds(ps.numbers[packets.PropSessionExpiryInterval])
	c.ReceiveMaximum = int(ps.numbers[packets.PropReceiveMaximum])
	c.MaxPacketSize = int(min(ps.numbers[packets.PropMaximumPacketSize], maxClientPacketSize))
	c.MaxTopicAliases = int(ps.numbers[packets.PropTopicAliasMaximum])
	c.OmitReasonStrings = ps.present[packets.PropRequestProblemInfo] && ps.numbers[packets.PropRequestProblemInfo] == 0
	c.EnhancedAuth = ps.present[packets.PropAuthenticationMethod] // Like Mosquitto, we ignore data without a method.
}

// readWill leaves a wildcard in the topic to the caller, who has a reason code for it.
func (c *Connect) readWill(r *fieldReader, flags byte) {
	var ps properties
	ps.read(r, inWill)
	c.WillDelay = seconds(ps.numbers[packets.PropWillDelayInterval])
	c.Will = &Publish{QoS: flags & connectWillQoS >> 3, Retain: flags&connectWillRetain != 0}
	ps.applyTo(c.Will)
	c.Will.Topic = string(r.text("will's topic"))
	c.Will.Payload = cloneOrNil(r.data())
	if c.Will.Topic == "" {
		r.fail(ProtocolError, "the will has no topic")
	}
}

func cloneOrNil(b []byte) []byte { return append([]byte(nil), b...) }

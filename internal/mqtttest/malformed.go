package mqtttest

// MalformedPackets returns, by name, packets that must each end an MQTT 5 connection.
func MalformedPackets() map[string]string {
	return map[string]string{
		"type 0":                     "\x00\x00",
		"endless length":             "\x30\xff\xff\xff\xff\xff",
		"QoS 3":                      "\x36\x06\x00\x01a\x00\x01\x00",
		"topic longer than packet":   "\x30\x03\xff\xffa",
		"topic not UTF-8":            "\x30\x04\x00\x01\xff\x00",
		"topic with NUL":             "\x30\x04\x00\x01\x00\x00",
		"packet id 0":                "\x32\x06\x00\x01a\x00\x00\x00",
		"properties past the packet": "\x30\x05\x00\x01a\x7f\x01",
		"unknown property":           "\x30\x06\x00\x01a\x02\x7e\x00",
		"SUBSCRIBE without a filter": "\x82\x03\x00\x01\x00",
		"SUBSCRIBE without options":  "\x82\x06\x00\x01\x00\x00\x01a",
		"SUBSCRIBE with wrong flags": "\x80\x07\x00\x01\x00\x00\x01a\x00",
		"short PUBACK":               "\x40\x01\x00",
		"PUBACK with id 0":           "\x40\x02\x00\x00",
		"PINGREQ with a body":        "\xc0\x01\x00",
		"property given twice":       "\x30\x08\x00\x01a\x04\x01\x00\x01\x00",
		"alias without a topic":      "\x30\x06\x00\x00\x03\x23\x00\x01",
		"AUTH":                       "\xf0\x02\x19\x00",
		"CONNACK":                    "\x20\x03\x00\x00\x00",
		"second CONNECT":             string(Options{}.ConnectPacket()),
	}
}

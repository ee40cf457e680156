package spool

import (
	"errors"
	"hash/crc32"

	"example.com/rollcall/internal/pack"
)

// A file is a run of frames, each a string and its CRC-32. The first holds magic
// and version, and each of the others a message.
const (
	magic   = "rollcall spool"
	version = 1
)

var (
	errNewer   = errors.New("written by a newer rollcall; run that, or delete the file and lose its messages")
	errDamaged = errors.New("damaged or cut short")
)

func appendFrame(b, body []byte) []byte {
	return pack.AppendUint(pack.AppendString(b, body), checksum(body))
}

// checksum is inverted so that zeros, which a power cut can leave, are no frame.
func checksum(body []byte) uint64 { return uint64(^crc32.ChecksumIEEE(body)) }

func appendHeader(b []byte, version uint64) []byte {
	return appendFrame(b, pack.AppendUint(pack.AppendString(nil, magic), version))
}

func appendMessage(b []byte, m Message) []byte {
	body := pack.AppendUint(make([]byte, 0, len(m.Topic)+len(m.Payload)+16), pack.Flags(m.Retain))
	return appendFrame(b, pack.AppendString(pack.AppendString(body, m.Topic), m.Payload))
}

func readFrame(file *pack.Reader[[]byte]) (body pack.Reader[string], ok bool) {
	text, sum := file.String(), file.Uint()
	return pack.NewReader(text), file.Err() == nil && sum == checksum([]byte(text))
}

// decode numbers a file's messages from first. With errDamaged it returns those
// before the damage.
func decode(b []byte, first uint64) (messages []Message, err error) {
	file := pack.NewReader(b)
	header, ok := readFrame(&file)
	if !ok || header.String() != magic {
		return nil, errDamaged
	}
	if header.Uint() > version {
		return nil, errNewer
	}
	for file.More() {
		body, ok := readFrame(&file)
		m := Message{Number: first + uint64(len(messages))}
		body.Flags(&m.Retain)
		m.Topic, m.Payload = body.String(), []byte(body.String())
		if !ok || body.Err() != nil {
			return messages, errDamaged
		}
		messages = append(messages, m)
	}
	return messages, nil
}

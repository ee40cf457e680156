package storage

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
)

// Everything that the package stores is sealed, since bbolt checks only its own
// header. A seal can be recognised in a file whose pages no longer link up.
//
//	magic | CRC-32C of the rest | length of body | body      (4 bytes each, big-endian)
//
// The magic's first byte is escaped wherever it occurs in the body, so no key
// or value can pass for a seal, even when the one around it is destroyed. That is
// why this is not package eventlog's framing, which can only be read from the start
// of a file.
const (
	sealMagic  = "\xF5rc\x00"
	sealHeader = 12

	sealStart  = 0xF5 // in a body: sealEscape, 0
	sealEscape = 0xF6 // in a body: sealEscape, 1
)

// A body's first byte says what it is.
const (
	ceilingKind  = 'c'
	frameKind    = 'f'
	manifestKind = 'm'
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func seal(body []byte) []byte {
	b := appendEscaped(make([]byte, sealHeader, sealHeader+escapedLen(body)), body)
	copy(b, sealMagic)
	binary.BigEndian.PutUint32(b[8:], uint32(len(b)-sealHeader))
	binary.BigEndian.PutUint32(b[4:], crc32.Checksum(b[8:], castagnoli))
	return b
}

func sealChecksum(sealed []byte) uint32 { return binary.BigEndian.Uint32(sealed[4:]) }

// sealLen returns the length that a header claims for its whole seal.
func sealLen(header []byte) int64 { return sealHeader + int64(binary.BigEndian.Uint32(header[8:])) }

// plainLen returns the length of a seal without its escapes.
func plainLen(sealed []byte) int {
	return len(sealed) - bytes.Count(sealed[sealHeader:], []byte{sealEscape})
}

func escapedLen(b []byte) int {
	return len(b) + bytes.Count(b, []byte{sealStart}) + bytes.Count(b, []byte{sealEscape})
}

func appendEscaped(to, b []byte) []byte {
	if escapedLen(b) == len(b) {
		return append(to, b...)
	}
	for _, c := range b {
		if c == sealStart || c == sealEscape {
			to, c = append(to, sealEscape), c-sealStart
		}
		to = append(to, c)
	}
	return to
}

// An unsealer opens one seal after another in the same memory.
type unsealer struct{ body []byte }

// open returns the body after its kind, which is valid until the next call. It
// fails unless sealed is exactly one sound seal of that kind.
func (u *unsealer) open(sealed []byte, kind byte) (body []byte, ok bool) {
	if len(sealed) <= sealHeader || string(sealed[:4]) != sealMagic || sealLen(sealed) != int64(len(sealed)) ||
		sealed[sealHeader] != kind || crc32.Checksum(sealed[8:], castagnoli) != sealChecksum(sealed) {
		return nil, false
	}
	u.body = u.body[:0]
	for rest := sealed[sealHeader+1:]; ; {
		plain, after, escaped := bytes.Cut(rest, []byte{sealEscape})
		u.body = append(u.body, plain...)
		if !escaped || len(after) == 0 {
			return u.body, !escaped
		}
		u.body, rest = append(u.body, sealStart+after[0]), after[1:]
	}
}

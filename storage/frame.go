package storage

import (
	"encoding/binary"
	"hash/crc32"

	"example.com/rollcall/internal/pack"
)

// Everything that the package stores is sealed, since bbolt checks only its own
// header. A seal can be recognised in a file whose pages no longer link up.
//
//	magic | CRC-32C of the rest | length of body | body      (4 bytes each, big-endian)
//
// A frame is a sealed run of one table's entries, in package pack's encoding:
//
//	table name | { Seq minus the previous Seq | key | value } ...
const (
	sealMagic  = "\xF5rc\x00"
	sealHeader = 12

	// frameBytes lets four frames fill a 4 KiB page. Larger values would make
	// bbolt rewrite earlier ones with every append.
	frameBytes = 990
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// seal fills in the header, for which b has left room.
func seal(b []byte) []byte {
	copy(b, sealMagic)
	binary.BigEndian.PutUint32(b[8:], uint32(len(b)-sealHeader))
	binary.BigEndian.PutUint32(b[4:], crc32.Checksum(b[8:], castagnoli))
	return b
}

// unseal returns the body of the seal at the start of b.
func unseal(b []byte) (body []byte, ok bool) {
	if len(b) < sealHeader || string(b[:4]) != sealMagic {
		return nil, false
	}
	n := binary.BigEndian.Uint32(b[8:])
	if uint64(n) > uint64(len(b)-sealHeader) {
		return nil, false
	}
	b = b[:sealHeader+int(n)]
	return b[sealHeader:], crc32.Checksum(b[8:], castagnoli) == frameChecksum(b)
}

func frameChecksum(frame []byte) uint32 { return binary.BigEndian.Uint32(frame[4:]) }

// encodeFrame encodes the first n of entries: as many as fit, and at least one.
func encodeFrame(table string, entries []*Entry) (frame []byte, n int) {
	const numbers = 8 // about what an entry's three numbers take
	frame = pack.AppendString(make([]byte, sealHeader, frameBytes), table)
	var previous uint64
	for _, e := range entries {
		if n > 0 && len(frame)+numbers+e.size() > frameBytes {
			break
		}
		frame = pack.AppendUint(frame, e.Seq-previous)
		frame = pack.AppendString(pack.AppendString(frame, e.Key), e.Value)
		previous = e.Seq
		n++
	}
	return seal(frame), n
}

// decodeFrame copies out the frame at the start of b and returns its length,
// or -1 if there is none.
func decodeFrame(b []byte) (table string, entries []*Entry, n int) {
	body, ok := unseal(b)
	if !ok {
		return "", nil, -1
	}
	r := pack.NewReader(body)
	table = r.String()
	var seq uint64
	for r.More() {
		seq += r.Uint()
		entries = append(entries, &Entry{Seq: seq, Key: r.String(), Value: r.String()})
	}
	if r.Err() != nil || len(entries) == 0 {
		return "", nil, -1
	}
	return table, entries, sealHeader + len(body)
}

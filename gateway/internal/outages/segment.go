package outages

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sort"

	"example.com/rollcall/internal/pack"
)

// A segment's file has a row for each device that was not up throughout, in the order of their ids.
// In package pack's encoding:
//
//	file:  block ... | index | the index's length in four bytes
//	block: { bytes shared with the previous id | rest of the id | pieces } ... | checksum
//	index: { a block's first id | its length } ... | checksum
//
// So one device's row costs the index and one block.
const (
	segmentName  = "%013d-%013d.v1.seg"
	blockBytes   = 4 << 10
	checksumSize = 4
	trailerSize  = 4
)

var errDamaged = errors.New("damaged or cut short")

func withChecksum(b []byte) []byte { return binary.BigEndian.AppendUint32(b, pack.Checksum(b)) }

// checked returns what [withChecksum] was given.
func checked(b []byte) (string, error) {
	n := len(b) - checksumSize
	if n < 0 || binary.BigEndian.Uint32(b[n:]) != pack.Checksum(b[:n]) {
		return "", errDamaged
	}
	return string(b[:n]), nil
}

// A segment holds every device's pieces between two instants.
type segment struct {
	from, to Instant
	size     int64
	// unwritten is the content, until that is on disk.
	unwritten []byte
}

func (s segment) name() string { return fmt.Sprintf(segmentName, s.from, s.to) }

func parseSegmentName(name string) (s segment, ok bool) {
	_, err := fmt.Sscanf(name, segmentName, &s.from, &s.to)
	return s, err == nil && s.name() == name && 0 <= s.from && s.from < s.to
}

// A segmentWriter encodes rows, which it must be given in order.
type segmentWriter struct {
	from                    Instant
	file, index, block, row []byte
	previous                string
}

func (w *segmentWriter) add(id string, pieces []Piece) {
	if len(w.block) == 0 {
		w.index, w.previous = pack.AppendString(w.index, id), ""
	}
	w.row = appendPieces(w.row[:0], pieces, w.from)
	w.block = pack.AppendString(pack.AppendAfter(w.block, w.previous, id), w.row)
	w.previous = id
	if len(w.block) >= blockBytes {
		w.endBlock()
	}
}

func (w *segmentWriter) endBlock() {
	block := withChecksum(w.block)
	w.file, w.index, w.block = append(w.file, block...), pack.AppendUint(w.index, uint64(len(block))), block[:0]
}

func (w *segmentWriter) finish(to Instant) segment {
	if len(w.block) > 0 {
		w.endBlock()
	}
	index := withChecksum(w.index)
	file := binary.BigEndian.AppendUint32(append(w.file, index...), uint32(len(index)))
	return segment{from: w.from, to: to, size: int64(len(file)), unwritten: file}
}

// A Visitor is given some pieces of the device at an index, in order. They are valid during the call.
type Visitor func(device int, pieces []Piece)

// read visits the rows of the devices, which are sorted by id. Where it cannot read, it visits
// unknown time instead, and returns why at the end.
func (s segment) read(dir string, devices []Device, visit Visitor) error {
	r := segmentReader{segment: s, file: bytes.NewReader(s.unwritten), devices: devices, visit: visit}
	if s.unwritten == nil {
		f, err := os.Open(filepath.Join(dir, s.name()))
		if err != nil {
			r.lose(0, len(devices))
			return err
		}
		defer f.Close()
		r.file = f
	}
	index, err := r.readIndex()
	if err != nil {
		r.lose(0, len(devices))
		return err
	}
	return r.readBlocks(index)
}

type segmentReader struct {
	segment
	file    io.ReaderAt
	devices []Device
	visit   Visitor

	buf    []byte
	pieces []Piece
}

func (r *segmentReader) readChecked(offset, length int64) (string, error) {
	if offset < 0 || length < 0 || length > r.size-offset {
		return "", errDamaged
	}
	r.buf = append(r.buf[:0], make([]byte, length)...)
	if _, err := r.file.ReadAt(r.buf, offset); err != nil {
		return "", err
	}
	return checked(r.buf)
}

func (r *segmentReader) readIndex() (string, error) {
	var trailer [trailerSize]byte
	if _, err := r.file.ReadAt(trailer[:], r.size-trailerSize); err != nil {
		return "", errors.Join(errDamaged, err)
	}
	length := int64(binary.BigEndian.Uint32(trailer[:]))
	return r.readChecked(r.size-trailerSize-length, length)
}

func (r *segmentReader) readBlocks(encoded string) (failure error) {
	position := func(id string) int {
		return sort.Search(len(r.devices), func(i int) bool { return r.devices[i].ID >= id })
	}
	index := pack.NewReader(encoded)
	first, offset := position(index.String()), int64(0)
	for index.More() && first < len(r.devices) {
		length, end := int64(index.Uint()), len(r.devices)
		if index.More() {
			end = position(index.String())
		}
		if first < end {
			if next, err := r.readBlock(offset, length, first, end); err != nil {
				r.lose(next, end)
				failure = err
			}
		}
		first, offset = end, offset+length
	}
	return failure
}

// readBlock visits the devices from next up to end. With an error it returns how far it got.
func (r *segmentReader) readBlock(offset, length int64, next, end int) (int, error) {
	block, err := r.readChecked(offset, length)
	if err != nil {
		return next, err
	}
	var id []byte
	rows := pack.NewReader(block)
	for rows.More() && next < end {
		id = rows.After(id)
		row := rows.String()
		for next < end && r.devices[next].ID < string(id) {
			next++
		}
		// A row from before the device was born is that of an earlier one, which was forgotten.
		if next < end && r.devices[next].ID == string(id) && r.devices[next].Born < r.to {
			r.pieces, err = readPieces(r.pieces[:0], row, r.from)
			if err != nil {
				return next, err
			}
			r.visit(next, r.pieces)
		}
	}
	return next, rows.Err()
}

func (r *segmentReader) lose(first, end int) {
	visitUnknown(r.from, r.to, r.devices[first:end], func(i int, pieces []Piece) { r.visit(first+i, pieces) })
}

// visitUnknown gives each device unknown time between two instants, as far as it was born by then.
func visitUnknown(from, to Instant, devices []Device, visit Visitor) {
	var one [1]Piece
	for i := range devices {
		if born := devices[i].Born; born < to {
			one[0] = unknownPiece(max(from, born), to)
			visit(i, one[:])
		}
	}
}

package eventlog

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"

	"example.com/rollcall/internal/pack"
)

// A file is a sequence of frames, each a string and its CRC-32 in package pack's
// encoding. The first frame holds magic and version, and each of the others an event.
const (
	magic   = "rollcall spool" // the uplink's spool was the first such log
	version = 1
)

var (
	errNewer   = errors.New("written by a newer rollcall; run that, or delete the file and lose its messages")
	errDamaged = errors.New("damaged or cut short")
)

func appendFrame(b, body []byte) []byte {
	return pack.AppendUint(pack.AppendString(b, body), uint64(pack.Checksum(body)))
}

func appendHeader(b []byte, version uint64) []byte {
	return appendFrame(b, pack.AppendUint(pack.AppendString(nil, magic), version))
}

// A decoder reads a file's frames in turn, without holding the file in memory.
type decoder struct {
	in           *bufio.Reader
	offset, size int64
}

// newDecoder starts at the frame at offset. If that is zero, it checks the header and
// starts at the first event.
func newDecoder(file io.ReaderAt, offset, size int64, newestVersion uint64) (*decoder, error) {
	d := &decoder{in: bufio.NewReader(io.NewSectionReader(file, offset, size-offset)), offset: offset, size: size}
	if offset > 0 {
		return d, nil
	}
	body, err := d.frame()
	if err != nil {
		return nil, err
	}
	header := pack.NewReader(body)
	if header.String() != magic {
		return nil, errDamaged
	}
	if header.Uint() > newestVersion {
		return nil, errNewer
	}
	return d, nil
}

func (d *decoder) more() bool { return d.offset < d.size }

// frame returns the body of the next frame, in memory of its own.
func (d *decoder) frame() ([]byte, error) {
	length, err := d.number()
	if err != nil {
		return nil, err
	}
	if length > uint64(d.size-d.offset) {
		return nil, errDamaged
	}
	body := make([]byte, length)
	if _, err := io.ReadFull(d.in, body); err != nil {
		return nil, err
	}
	d.offset += int64(length)
	sum, err := d.number()
	if err != nil {
		return nil, err
	}
	if sum != uint64(pack.Checksum(body)) {
		return nil, errDamaged
	}
	return body, nil
}

func (d *decoder) number() (uint64, error) {
	b, err := d.in.Peek(binary.MaxVarintLen64)
	n, size := binary.Uvarint(b)
	if size > 0 {
		d.offset += int64(size)
		_, err = d.in.Discard(size)
		return n, err
	}
	if err == nil || errors.Is(err, io.EOF) {
		err = errDamaged
	}
	return 0, err
}

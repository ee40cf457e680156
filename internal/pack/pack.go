// Package pack is the encoding of stored values: varints, and strings that
// follow their length.
package pack

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
)

// AppendUint appends n.
func AppendUint(b []byte, n uint64) []byte { return binary.AppendUvarint(b, n) }

// AppendInt appends n.
func AppendInt(b []byte, n int64) []byte { return binary.AppendVarint(b, n) }

// AppendString appends s.
func AppendString[S string | []byte](b []byte, s S) []byte {
	return append(AppendUint(b, uint64(len(s))), s...)
}

// AppendAfter appends s as the number of leading bytes that it shares with the previous string, and
// then the rest. That makes a sorted list of ids short.
func AppendAfter(b []byte, previous, s string) []byte {
	shared := 0
	for shared < min(len(previous), len(s)) && previous[shared] == s[shared] {
		shared++
	}
	return AppendString(AppendUint(b, uint64(shared)), s[shared:])
}

// Checksum returns the CRC-32 of b. It is inverted so that zeros, which a power cut can leave, do not pass.
func Checksum(b []byte) uint32 { return ^crc32.ChecksumIEEE(b) }

// Flags packs booleans into a number, the first into its lowest bit.
func Flags(flags ...bool) (n uint64) {
	for i, set := range flags {
		if set {
			n |= 1 << i
		}
	}
	return n
}

var errShort = errors.New("stored value is cut short")

// A Reader reads back what was appended. After an error it returns zeros, so
// that a decoder need only ask [Reader.Err] at its end.
type Reader[S string | []byte] struct {
	rest S
	err  error
}

// NewReader reads from value. Strings are copied out of bytes, and share the
// memory of a string.
func NewReader[S string | []byte](value S) Reader[S] { return Reader[S]{rest: value} }

// More reports whether anything is left.
func (r *Reader[S]) More() bool { return len(r.rest) > 0 }

// Err returns the first error.
func (r *Reader[S]) Err() error { return r.err }

// Uint reads a number.
func (r *Reader[S]) Uint() uint64 {
	// Most numbers are one byte, and every follower of the records decodes a dozen for each change.
	if len(r.rest) > 0 && r.rest[0] < 0x80 {
		n := r.rest[0]
		r.rest = r.rest[1:]
		return uint64(n)
	}
	n, size := binary.Uvarint([]byte(r.rest[:min(len(r.rest), binary.MaxVarintLen64)]))
	if size <= 0 {
		r.fail()
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// Int reads a signed number.
func (r *Reader[S]) Int() int64 {
	n := r.Uint()
	return int64(n>>1) ^ -int64(n&1)
}

// Count reads the number of rows that follow. It fails if that is more than there are bytes left,
// so that a damaged number cannot keep a decoder looping.
func (r *Reader[S]) Count() int {
	n := r.Uint()
	if n > uint64(len(r.rest)) {
		r.fail()
		return 0
	}
	return int(n)
}

// String reads a string.
func (r *Reader[S]) String() string { return string(r.Raw()) }

// Raw reads a string without copying it.
func (r *Reader[S]) Raw() S {
	n := r.Count()
	s := r.rest[:n]
	r.rest = r.rest[n:]
	return s
}

// After reads what [AppendAfter] appended. It overwrites previous, and reuses its memory.
func (r *Reader[S]) After(previous []byte) []byte {
	shared := min(r.Uint(), uint64(len(previous)))
	return append(previous[:shared], r.Raw()...)
}

// Flags reads a number made by [Flags] into the same booleans.
func (r *Reader[S]) Flags(flags ...*bool) {
	n := r.Uint()
	for i, flag := range flags {
		*flag = n&(1<<i) != 0
	}
}

func (r *Reader[S]) fail() { r.rest, r.err = r.rest[:0], errShort }

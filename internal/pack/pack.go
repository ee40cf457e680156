// Package pack is the encoding of stored values: varints, and strings that
// follow their length.
package pack

import (
	"encoding/binary"
	"errors"
)

// AppendUint appends n.
func AppendUint(b []byte, n uint64) []byte { return binary.AppendUvarint(b, n) }

// AppendInt appends n.
func AppendInt(b []byte, n int64) []byte { return binary.AppendVarint(b, n) }

// AppendString appends s.
func AppendString[S string | []byte](b []byte, s S) []byte {
	return append(AppendUint(b, uint64(len(s))), s...)
}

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

// String reads a string.
func (r *Reader[S]) String() string { return string(r.Raw()) }

// Raw reads a string without copying it.
func (r *Reader[S]) Raw() S {
	n := r.Uint()
	if n > uint64(len(r.rest)) {
		r.fail()
		return r.rest
	}
	s := r.rest[:n]
	r.rest = r.rest[n:]
	return s
}

// Flags reads a number made by [Flags] into the same booleans.
func (r *Reader[S]) Flags(flags ...*bool) {
	n := r.Uint()
	for i, flag := range flags {
		*flag = n&(1<<i) != 0
	}
}

func (r *Reader[S]) fail() { r.rest, r.err = r.rest[:0], errShort }

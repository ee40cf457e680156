package outages

import (
	"crypto/sha256"
	"encoding/binary"
)

// longAgo is the birth of a device that was first seen before the archive began.
const longAgo Instant = -1

// births has each device that has been seen, with when it first was. It is all that the archive
// holds of a device that is up, so it has no ids: without them it is a third smaller, and the
// garbage collector does not look into it.
type births map[fingerprint]Instant

// A fingerprint stands for an id. Among a million devices, the chance that any two share one is
// 1 in 37 million. Those two would count their time from the same birth.
type fingerprint uint64

func fingerprintOf(id string) fingerprint {
	sum := sha256.Sum256([]byte(id))
	return fingerprint(binary.BigEndian.Uint64(sum[:]))
}

// of returns when a device was first seen, if it has been.
func (b births) of(id string) (born Instant, known bool) {
	born, known = b[fingerprintOf(id)]
	return born, known
}

// note returns when a device was first seen, which is at t unless it has been before.
func (b births) note(id string, t Instant) Instant {
	f := fingerprintOf(id)
	if born, known := b[f]; known {
		return born
	}
	b[f] = t
	return t
}

func (b births) forget(id string) { delete(b, fingerprintOf(id)) }

package outages

import (
	"crypto/sha256"
	"encoding/binary"
)

// longAgo is the birth of a device that was first seen before the archive began.
const longAgo Instant = -1

// births maps each device that has been seen to when it first was. It is all that the archive holds
// of a device that is up. Without ids the map is a third smaller, and has no pointers for the
// garbage collector to follow.
type births map[fingerprint]Instant

// A fingerprint stands for an id. Among a million devices, the chance that any two share one is
// 1 in 37 million. Those two would share one birth, and forgetting one would lose the other's.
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

// note records t as a device's birth unless it has one, and returns its birth.
func (b births) note(id string, t Instant) Instant {
	f := fingerprintOf(id)
	if born, known := b[f]; known {
		return born
	}
	b[f] = t
	return t
}

func (b births) forget(id string) { delete(b, fingerprintOf(id)) }

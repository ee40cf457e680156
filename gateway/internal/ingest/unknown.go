package ingest

import (
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/rollcall/internal/report"
)

// UnknownPayloads keeps, for operators, the payloads on status topics that no source
// understands. Such a payload changes no binding, so nothing else would show a source that
// does not fit its firmware. It is safe for concurrent use.
type UnknownPayloads struct {
	log *slog.Logger

	mu    sync.Mutex
	count uint64
	// latest is newest first. It has one entry for a device, and at most [report.MaxListed].
	latest []report.UnknownPayload
}

// note counts m if it is such a payload. An empty one only clears its topic.
func (u *UnknownPayloads) note(m Message) {
	if !m.Status || m.ChangesBinding() || len(m.Payload) == 0 {
		return
	}
	entry := report.UnknownPayload{
		Device: strings.Clone(m.ID), Topic: excerpt(m.Topic, maxUnknownTopic), Bytes: len(m.Payload),
		Payload: excerpt(m.Payload, report.MaxUnknownPayload), Count: 1, Time: report.Time(time.Now()),
	}
	u.mu.Lock()
	u.count++
	if i := u.indexLocked(m.ID); i >= 0 {
		entry.Count += u.latest[i].Count
		u.latest = slices.Delete(u.latest, i, i+1)
	}
	u.latest = slices.Insert(u.latest[:min(len(u.latest), report.MaxListed-1)], 0, entry)
	u.mu.Unlock()
	if entry.Count == 1 {
		u.log.Warn("a status topic has a payload that its source does not know", "device", entry.Device, "topic", entry.Topic, "payload", entry.Payload)
	}
}

// maxUnknownTopic caps the topic that is kept, since a pattern's + matches a level of any length.
const maxUnknownTopic = 1024

// excerpt returns a copy of the first bytes of text, as valid UTF-8.
func excerpt[T string | []byte](text T, limit int) string {
	return strings.Clone(strings.ToValidUTF8(string(text[:min(len(text), limit)]), "\uFFFD"))
}

func (u *UnknownPayloads) indexLocked(id string) int {
	return slices.IndexFunc(u.latest, func(p report.UnknownPayload) bool { return p.Device == id })
}

// Of returns a device's latest unknown payload, or nil if it is not among those kept.
func (u *UnknownPayloads) Of(id string) *report.UnknownPayload {
	u.mu.Lock()
	defer u.mu.Unlock()
	if i := u.indexLocked(id); i >= 0 {
		return new(u.latest[i])
	}
	return nil
}

// FillStatus sets the count and the list of unknown payloads.
func (u *UnknownPayloads) FillStatus(s *report.Status) {
	u.mu.Lock()
	defer u.mu.Unlock()
	s.Broker.UnknownPayloads, s.UnknownPayloads = u.count, append([]report.UnknownPayload{}, u.latest...)
}

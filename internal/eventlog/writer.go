package eventlog

import (
	"errors"
	"math"
	"os"
	"slices"
	"syscall"
	"time"
)

const (
	// Files are dropped whole, so each holds only a small part of MaxBytes and MaxAge.
	segmentsPerLimit = 16
	maxSegmentBytes  = 1 << 20

	// never is the wait for work that is not due at all.
	never time.Duration = math.MaxInt64
)

// A writer is the only goroutine that changes a log's files.
type writer struct {
	log       *Log
	tail      *segment  // the segment that may be appended to, or nil
	tailSince time.Time // when the first event of tail was appended
	failing   bool
}

func (w *writer) run() {
	l := w.log
	defer close(l.stopped)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-l.wake:
		case <-timer.C:
		case <-l.closing:
			w.finish()
			return
		}
		untilExpiry := w.removeOldFiles()
		if wait := w.untilFlush(); wait > 0 {
			timer.Reset(min(wait, untilExpiry))
			continue
		}
		if w.flush() != nil {
			// A failing disk gets a rest, however full memory is.
			select {
			case <-time.After(writeDelay):
			case <-l.closing:
			}
		}
		l.wake.Notify()
	}
}

// untilFlush says how long the waiting events may stay in memory.
func (w *writer) untilFlush() time.Duration {
	l := w.log
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.nextSync != nil, l.waiting.bytes >= l.earlyWriteBytes():
		return 0
	case len(l.waiting.events) == 0:
		l.writeErr = nil // What could not be written has been discarded, so no retry would clear this.
		return never
	}
	return writeDelay - time.Since(l.waiting.events[0].at)
}

// finish writes what is left, and notes how much of the oldest file is discarded. It
// notes that in the file's name, which takes no room on a full disk.
func (w *writer) finish() {
	l := w.log
	err := w.flush()
	w.removeOldFiles()
	l.mu.Lock()
	discarded, lost, segments := l.discarded, len(l.waiting.events), l.segments
	l.mu.Unlock()
	if err != nil {
		l.cfg.Log.Warn("the "+l.cfg.Name+"'s newest messages are lost", "lost", lost)
	}
	if len(segments) > 0 && discarded >= segments[0].first {
		// If this fails, those events are read twice, as after a crash.
		_ = os.Rename(segments[0].path, segmentPath(l.cfg.Dir, segments[0].first, discarded))
	}
}

// flush moves the waiting events to the disk, and answers the calls of Sync.
func (w *writer) flush() error {
	l := w.log
	l.mu.Lock()
	request := l.nextSync
	l.nextSync, l.writing, l.waiting = nil, l.waiting, batch{}
	events, memoryIsShort := slices.Clone(l.writing.events), l.writing.bytes >= l.earlyWriteBytes()
	l.mu.Unlock()

	var err error
	for len(events) > 0 && err == nil {
		var n int
		n, err = w.writeSome(events)
		events = events[n:]
		if memoryIsShort && errors.Is(err, syscall.ENOSPC) && w.dropOldest() {
			err = nil
		}
	}

	// What was not written goes back in front of what was appended meanwhile.
	l.mu.Lock()
	for _, e := range l.waiting.events {
		l.writing.add(e.Event, e.at)
	}
	l.writing, l.waiting, l.writeErr = batch{}, l.writing, err
	l.mu.Unlock()

	switch {
	case err != nil && !w.failing:
		l.cfg.Log.Warn("cannot write the "+l.cfg.Name+"; keeping its newest messages in memory", "error", err)
	case err == nil && w.failing:
		l.cfg.Log.Info("writing the " + l.cfg.Name + " again")
	}
	w.failing = err != nil
	if request != nil {
		request.err = err
		close(request.done)
	}
	return err
}

// writeSome deals with as many events as belong in one file, and returns how many.
func (w *writer) writeSome(events []appended) (n int, err error) {
	l, first := w.log, events[0]
	full := min(l.cfg.MaxBytes/segmentsPerLimit, maxSegmentBytes)
	tailIsOld := l.cfg.MaxAge > 0 && first.at.Sub(w.tailSince) >= l.cfg.MaxAge/segmentsPerLimit
	l.mu.Lock()
	seg := w.tail
	if seg == nil || seg.last()+1 != first.Number || seg.size >= full || tailIsOld {
		seg = &segment{path: segmentPath(l.cfg.Dir, first.Number, 0), first: first.Number}
	}
	offset, landmarks := seg.size, slices.Clip(seg.landmarks)
	l.mu.Unlock()

	var b []byte
	if offset == 0 {
		b = appendHeader(b, l.cfg.Version)
	}
	for ; n < len(events) && events[n].Number == first.Number+uint64(n) && (n == 0 || offset+int64(len(b)) < full); n++ {
		longer := appendFrame(b, events[n].Data)
		if offset+int64(len(longer))-l.cfg.Overdraft > l.cfg.MaxBytes {
			break
		}
		landmarks = appendLandmark(landmarks, events[n].Number, offset+int64(len(b)))
		b = longer
	}
	if n == 0 {
		return w.skipOversized(first.Number, offset), nil
	}
	for l.Stats().Bytes+int64(len(b))-l.cfg.Overdraft > l.cfg.MaxBytes && w.dropOldest() {
	}
	if err := l.cfg.write(seg.path, offset, b); err != nil {
		if offset == 0 {
			_ = os.Remove(seg.path) // it may not exist
		}
		return 0, err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if offset == 0 {
		l.segments, w.tail, w.tailSince = append(l.segments, seg), seg, first.at
	}
	seg.count, seg.size, seg.newest = int(first.Number-seg.first)+n, offset+int64(len(b)), events[n-1].at
	seg.landmarks = landmarks
	l.writing.dropThrough(seg.last())
	return n, nil
}

// skipOversized handles an event that does not fit after offset. It gets a file of its
// own or, if that was tried, is dropped.
func (w *writer) skipOversized(number uint64, offset int64) (dropped int) {
	w.tail = nil
	if offset > 0 {
		return 0
	}
	l := w.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if number > l.discarded {
		l.writing.dropThrough(number)
		l.dropped++
	}
	return 1
}

// removeOldFiles removes the files whose events are all discarded or past MaxAge. It
// returns how long it is until the next file passes MaxAge.
func (w *writer) removeOldFiles() time.Duration {
	for {
		if left := w.oldestLifetime(); left > 0 {
			return left
		}
		w.dropOldest()
	}
}

// oldestLifetime returns how much longer the oldest file is to be kept.
func (w *writer) oldestLifetime() time.Duration {
	l := w.log
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case len(l.segments) == 0:
		return never
	case l.segments[0].countAfter(l.discarded) == 0:
		return 0
	case l.cfg.MaxAge == 0:
		return never
	}
	return time.Until(l.segments[0].newest.Add(l.cfg.MaxAge))
}

// dropOldest removes a file, if there is one.
func (w *writer) dropOldest() bool {
	l := w.log
	l.mu.Lock()
	if len(l.segments) == 0 {
		l.mu.Unlock()
		return false
	}
	seg := l.segments[0]
	l.segments = l.segments[1:]
	l.dropped += uint64(seg.countAfter(l.discarded))
	l.discarded = max(l.discarded, seg.last())
	l.mu.Unlock()

	if seg == w.tail {
		w.tail = nil
	}
	if err := os.Remove(seg.path); err != nil {
		l.cfg.Log.Warn("cannot remove a file of the "+l.cfg.Name, "error", err)
	}
	return true
}

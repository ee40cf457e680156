package spool

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"time"
)

// run is the writer: the only goroutine that changes files.
func (s *Spool) run() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-s.look:
		case <-timer.C:
		case <-s.closing:
			s.finish()
			return
		}
		s.removeFinished()
		switch wait, pending := s.due(); {
		case !pending:
		case wait > 0:
			timer.Reset(wait)
		case !s.flush():
			select { // however crowded memory is, a failing disk gets a rest
			case <-time.After(patience):
			case <-s.closing:
			}
			signal(s.look)
		}
	}
}

// due says how long until the waiting messages have to be written.
func (s *Spool) due() (wait time.Duration, pending bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.waiting.messages) == 0 || s.waiting.bytes >= crowded {
		return 0, len(s.waiting.messages) > 0
	}
	return patience - time.Since(s.waiting.messages[0].put), true
}

// finish also notes how much of the oldest file is acknowledged. It does so in
// the file's name, which takes no room on a full disk.
func (s *Spool) finish() {
	flushed := s.flush()
	s.removeFinished()
	s.mu.Lock()
	done, lost, segments := s.done, len(s.waiting.messages), s.segments
	s.mu.Unlock()
	if !flushed {
		s.cfg.Log.Warn("the spool's newest messages are lost", "lost", lost)
	}
	if len(segments) > 0 && done >= segments[0].first {
		_ = os.Rename(segments[0].path, s.path(segments[0].first, done)) // or else they are sent twice
	}
}

// flush moves the waiting messages to the disk, and reports whether all got there.
func (s *Spool) flush() bool {
	s.mu.Lock()
	s.writing, s.waiting = s.waiting, batch{}
	messages, pressed := slices.Clone(s.writing.messages), s.writing.bytes >= crowded
	s.mu.Unlock()

	var err error
	for len(messages) > 0 && err == nil {
		var n int
		n, err = s.writeSome(messages)
		if messages = messages[n:]; pressed && errors.Is(err, syscall.ENOSPC) && s.dropOldest() {
			err = nil
		}
	}

	s.mu.Lock()
	for _, m := range s.waiting.messages {
		s.writing.add(m.Message, m.put)
	}
	s.writing, s.waiting = batch{}, s.writing
	s.mu.Unlock()

	if failing := err != nil; failing && !s.failing {
		s.cfg.Log.Warn("cannot write the spool; keeping its newest messages in memory", "error", err)
	} else if !failing && s.failing {
		s.cfg.Log.Info("writing the spool again")
	}
	s.failing = err != nil
	return err == nil
}

// writeSome deals with as many messages as belong in one file, and returns how many.
func (s *Spool) writeSome(messages []timed) (n int, err error) {
	// Room is made a file at a time, so a file is a small part of the whole.
	full := min(s.cfg.MaxBytes/16, 1<<20)
	first := messages[0].Number
	s.mu.Lock()
	seg := s.tail
	if seg == nil || seg.last()+1 != first || seg.size >= full {
		seg = &segment{path: s.path(first, 0), first: first}
	}
	offset := seg.size
	s.mu.Unlock()

	var b []byte
	if offset == 0 {
		b = appendHeader(b, version)
	}
	for ; n < len(messages) && messages[n].Number == first+uint64(n) && (n == 0 || offset+int64(len(b)) < full); n++ {
		longer := appendMessage(b, messages[n].Message)
		if offset+int64(len(longer)) > s.cfg.MaxBytes {
			break
		}
		b = longer
	}
	if n == 0 {
		return s.skipOversized(first, offset), nil
	}
	for s.Stats().Bytes+int64(len(b)) > s.cfg.MaxBytes && s.dropOldest() {
	}
	if err := s.cfg.write(seg.path, offset, b); err != nil {
		if offset == 0 {
			_ = os.Remove(seg.path) // it may not exist
		}
		return 0, err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if offset == 0 {
		s.segments, s.tail = append(s.segments, seg), seg
	}
	seg.count, seg.size = int(first-seg.first)+n, offset+int64(len(b))
	s.writing.dropThrough(seg.last())
	return n, nil
}

// skipOversized handles a message that does not fit after offset. It gets a file
// of its own or, if that was tried, is dropped.
func (s *Spool) skipOversized(number uint64, offset int64) (dropped int) {
	if s.tail = nil; offset > 0 {
		return 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if number > s.done {
		s.writing.dropThrough(number)
		s.dropped++
	}
	return 1
}

func (s *Spool) removeFinished() {
	for {
		s.mu.Lock()
		finished := len(s.segments) > 0 && s.segments[0].countAfter(s.done) == 0
		s.mu.Unlock()
		if !finished {
			return
		}
		s.dropOldest()
	}
}

// dropOldest removes a file, if there is one.
func (s *Spool) dropOldest() bool {
	s.mu.Lock()
	if len(s.segments) == 0 {
		s.mu.Unlock()
		return false
	}
	seg := s.segments[0]
	s.segments = s.segments[1:]
	s.dropped += uint64(seg.countAfter(s.done))
	s.done = max(s.done, seg.last())
	s.mu.Unlock()

	if seg == s.tail {
		s.tail = nil
	}
	if err := os.Remove(seg.path); err != nil {
		s.cfg.Log.Warn("cannot remove a file of the spool", "error", err)
	}
	return true
}

package eventlog

import (
	"container/heap"
)

// readAheadBytes is about how much of a file a reader holds in memory.
const readAheadBytes = 64 << 10

// A Reader has a position in a log: the number up to which it has acknowledged the
// events. One goroutine at a time may call Next and Rewind; any may call the rest.
type Reader struct {
	log        *Log
	aheadBytes int // how much it reads ahead

	returned uint64   // the Number of the event that Next last returned
	ahead    []Event  // consecutive events that have been read from a file
	bookmark bookmark // where they end

	// The log's mu guards the rest.
	position uint64
	index    int // in the log's readers; -1 once closed
}

// A bookmark says at which offset of a segment's file an event begins.
type bookmark struct {
	segment *segment
	number  uint64
	offset  int64
}

// NewReader returns a reader of the events after a position, which is 0 for all that
// the log has. The log keeps those events until the reader acknowledges them or is closed.
//
// The log itself stores only the lowest position. A caller with several readers stores
// each [Reader.Position] with the rest of that reader's state, and after Open makes
// all its readers before it appends or acknowledges anything. New events are then
// numbered above every position, even if the log has lost or discarded its files.
func (l *Log) NewReader(position uint64) *Reader {
	r := &Reader{log: l, aheadBytes: readAheadBytes, position: position}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.last = max(l.last, position)
	heap.Push(&l.readers, r)
	return r
}

// Next returns the next event that r has neither returned nor acknowledged. While the
// process is out of file descriptors it may find none, so ask again later.
func (r *Reader) Next() (Event, bool) {
	e, ok, _ := r.next()
	return e, ok
}

func (r *Reader) next() (_ Event, ok bool, err error) {
	l := r.log
	for {
		l.mu.Lock()
		after := max(r.returned, r.position, l.discarded)
		seg := l.segmentAfterLocked(after)
		if seg == nil {
			e, ok := l.writing.after(after)
			if !ok {
				e, ok = l.waiting.after(after)
			}
			l.mu.Unlock()
			r.returned, r.ahead = max(after, e.Number), nil
			return e, ok, nil
		}
		size, number := seg.size, max(after+1, seg.first)
		nearby := bookmarkBefore(seg, number)
		l.mu.Unlock()

		e, err := r.read(nearby, size, number)
		switch {
		case err == nil:
			r.returned = e.Number
			return e, true, nil
		case outOfFiles(err):
			return Event{}, false, err
		}
		l.giveUpFrom(seg, r.bookmark.number)
	}
}

// read returns an event that should be at or after nearby, in the first size bytes of its
// segment. After an error the reader's bookmark is at the first event that could not be read.
func (r *Reader) read(nearby bookmark, size int64, number uint64) (Event, error) {
	if len(r.ahead) > 0 && number-r.ahead[0].Number < uint64(len(r.ahead)) {
		return r.ahead[number-r.ahead[0].Number], nil
	}
	r.ahead = nil
	if r.bookmark.segment != nearby.segment || r.bookmark.number > number || r.bookmark.number < nearby.number {
		r.bookmark = nearby
	}
	// An error further on is met again when its event is asked for.
	if err := r.readAhead(size, number); len(r.ahead) == 0 {
		return Event{}, err
	}
	return r.ahead[0], nil
}

// readAhead reads on from the bookmark, and keeps the events from first on. It returns
// an error unless it has kept one.
func (r *Reader) readAhead(size int64, first uint64) error {
	f, err := r.log.cfg.open(r.bookmark.segment.path)
	if err != nil {
		return err
	}
	defer f.Close()
	d, err := newDecoder(f, r.bookmark.offset, size, r.log.cfg.Version)
	if err != nil {
		return err
	}
	for bytes := 0; bytes == 0 || bytes < r.aheadBytes && d.more(); {
		data, err := d.frame()
		if err != nil {
			return err
		}
		if e := (Event{r.bookmark.number, data}); e.Number >= first {
			r.ahead = append(r.ahead, e)
			bytes += e.memory()
		}
		r.bookmark.number++
		r.bookmark.offset = d.offset
	}
	return nil
}

// Rewind makes Next start again at the first event that is not acknowledged. It also
// frees what r has read ahead, so call it on a reader that will be idle for long.
func (r *Reader) Rewind() { r.returned, r.ahead = 0, nil }

// Ack acknowledges the events up to a number, whether or not Next has returned them.
func (r *Reader) Ack(number uint64) {
	l := r.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.index < 0 {
		return
	}
	r.position = max(r.position, min(number, l.last))
	heap.Fix(&l.readers, r.index)
	l.discardAcknowledgedLocked()
}

// Position returns the number up to which r has acknowledged the events.
func (r *Reader) Position() uint64 {
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	return r.position
}

// Close is for a reader that will never be back: the log stops keeping events for it.
// A log without readers keeps its events until a limit drops them.
func (r *Reader) Close() {
	l := r.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.index >= 0 {
		heap.Remove(&l.readers, r.index)
		l.discardAcknowledgedLocked()
	}
}

// A readerHeap has the reader with the lowest position first. It is a [heap.Interface].
type readerHeap []*Reader

func (h readerHeap) Len() int           { return len(h) }
func (h readerHeap) Less(i, j int) bool { return h[i].position < h[j].position }

func (h readerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *readerHeap) Push(x any) {
	r := x.(*Reader)
	r.index = len(*h)
	*h = append(*h, r)
}

func (h *readerHeap) Pop() any {
	last := len(*h) - 1
	r := (*h)[last]
	(*h)[last], r.index = nil, -1
	*h = (*h)[:last]
	return r
}

package broker

import (
	"cmp"
	"slices"
)

// A backlog is the part of a session's queue that has left memory for the QueueLog. The
// session's lock guards it. The zero backlog is empty.
type backlog struct {
	head, tail mark   // head.bytes is updated only at the end of a page, so it may be too low.
	lastPage   uint64 // lastPage is the record of the page that was written last, or zero.

	// reading is nil while the session has no connection.
	reading *backlogIndex
}

// A backlogIndex says where the pages of a backlog are. It takes less memory than they
// take of the log.
type backlogIndex struct {
	pages []pageLocation // pages is in the order of their ends, which are all past the head.
	front *page          // front is the page with the head, once that has been read.

	// The pages up to unlisted.end may be missing from pages. They are found by going
	// back from unlisted.record, which is zero once that has been done.
	unlisted pageLocation
}

// A pageLocation gives the record of the page that ends at a position.
type pageLocation struct{ end, record uint64 }

func (b *backlog) len() int { return int(b.tail.position - b.head.position) }

func (b *backlog) bytes() int64 { return int64(b.tail.bytes - min(b.head.bytes, b.tail.bytes)) }

func (b *backlog) startReading() {
	b.reading = &backlogIndex{unlisted: pageLocation{b.tail.position, b.lastPage}}
}

// addPage notes the record of a page, which is either new or a copy of an older one.
func (b *backlog) addPage(end mark, record uint64) {
	b.lastPage = record
	if end.position > b.tail.position {
		b.tail = end
	}
	index := b.reading
	if index == nil {
		return
	}
	location := pageLocation{end.position, record}
	if i, found := slices.BinarySearchFunc(index.pages, location, byEnd); found {
		index.pages[i] = location
	} else {
		index.pages = slices.Insert(index.pages, i, location)
	}
	if index.front != nil && index.front.end == end {
		index.front = nil
	}
}

func byEnd(x, y pageLocation) int { return cmp.Compare(x.end, y.end) }

// listPages adds the pages that were found to the index. If the index has a page already,
// it keeps its own entry, which is a newer copy.
func (b *backlog) listPages(found []pageLocation) {
	index := b.reading
	index.pages, index.unlisted = append(index.pages, found...), pageLocation{}
	slices.SortStableFunc(index.pages, byEnd)
	index.pages = slices.CompactFunc(index.pages, func(x, y pageLocation) bool { return x.end == y.end })
	b.advance(b.head)
}

// advance moves the head forward to a mark, and returns how many messages it passed.
func (b *backlog) advance(to mark) (passed int) {
	before := b.len()
	b.head = mark{max(b.head.position, to.position), max(b.head.bytes, to.bytes)}
	if b.len() == 0 {
		b.head, b.lastPage = b.tail, 0
	}
	if index := b.reading; index != nil {
		for len(index.pages) > 0 && index.pages[0].end <= b.head.position {
			index.pages = dropFirst(index.pages)
		}
		if index.front != nil && index.front.end.position <= b.head.position {
			index.front = nil
		}
	}
	return before - b.len()
}

// pop takes the first message, unless its page has yet to be read.
func (b *backlog) pop() (_ pageEntry, ok bool) {
	p := b.reading.front
	if p == nil {
		return pageEntry{}, false
	}
	entry, next := p.messages[b.head.position-p.first()], mark{position: b.head.position + 1}
	if next.position == p.end.position {
		next = p.end
	}
	b.advance(next)
	return entry, true
}

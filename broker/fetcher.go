package broker

import (
	"cmp"
	"slices"
)

// A fetcher reads from the QueueLog what a connected session is to be sent next. It runs
// on the sender's goroutine, and does not hold the session's lock while it reads. The
// cleaner may move a record meanwhile, so what it has read counts only if the session
// still refers to that record.
type fetcher struct {
	queue  *durableQueue
	window int
}

// fetch fails only if a read should be tried again.
func (f fetcher) fetch() error {
	if err := f.listPages(); err != nil {
		return err
	}
	if err := f.readPage(); err != nil {
		return err
	}
	return f.readMessages()
}

// locked calls do with the session's lock held. The session lasts while it has a sender.
func (f fetcher) locked(do func(*outbox)) {
	s := f.queue.session
	s.mu.Lock()
	defer s.mu.Unlock()
	do(&s.outbox)
	s.updateLocked()
}

// listPages follows the chain of pages back until it has them all, once for a connection.
func (f fetcher) listPages() error {
	var from pageLocation
	var head uint64
	f.locked(func(o *outbox) { from, head = o.backlog.reading.unlisted, o.backlog.head.position })
	if from.record == 0 {
		return nil
	}
	j := f.queue.journal
	var found []pageLocation
	seen := map[uint64]bool{}
	for next, covered := from.record, head; next != 0 && covered < from.end; {
		record, err := j.log.Read(next)
		if err != nil {
			return err
		}
		p := decodePage(record)
		if p == nil || p.queue != f.queue.id || p.previous >= next {
			next = j.gaps[next]
			continue
		}
		if end := p.end.position; end > head && !seen[end] {
			found, seen[end] = append(found, pageLocation{end, next}), true
			covered += end - max(head, p.first())
		}
		next = p.previous
	}
	f.locked(func(o *outbox) { o.backlog.listPages(found) })
	return nil
}

// readPage reads the page at the head of the backlog, and skips what the log has lost.
func (f fetcher) readPage() error {
	var wanted pageLocation
	f.locked(func(o *outbox) {
		switch index := o.backlog.reading; {
		case index.front != nil:
		case len(index.pages) == 0:
			f.queue.skipLocked(o.backlog.tail)
		default:
			wanted = index.pages[0]
		}
	})
	if wanted.record == 0 {
		return nil
	}
	record, err := f.queue.journal.log.Read(wanted.record)
	if err != nil {
		return err
	}
	p := decodePage(record)
	f.locked(func(o *outbox) {
		switch index := o.backlog.reading; {
		case len(index.pages) == 0 || index.pages[0] != wanted:
		case p == nil:
			f.queue.skipLocked(mark{position: wanted.end})
		default:
			f.queue.skipLocked(mark{position: p.first()})
			index.front = p
		}
	})
	return nil
}

// readMessages reads about a batch of the messages that wait in flight to be sent.
func (f fetcher) readMessages() error {
	var wanted []inflight
	f.locked(func(o *outbox) { wanted = o.unfetched(f.window) })
	budget, bytes := f.queue.journal.budget, 0
	for _, w := range wanted {
		m, err := budget.cache.get(messageID{record: w.record}, func() (*Message, error) { return f.readMessage(w.record) })
		if err != nil {
			return err
		}
		f.locked(func(o *outbox) {
			i, found := slices.BinarySearchFunc(o.inflight, w.number, func(f inflight, number uint64) int { return cmp.Compare(f.number, number) })
			if found && o.inflight[i].record == w.record {
				o.setFetched(&o.inflight[i], m)
			} else if m != nil {
				budget.hold(m)
				budget.release(m) // This takes it out of the cache.
			}
		})
		if m != nil {
			bytes += m.storedSize()
		}
		if bytes >= batchBytes {
			break
		}
	}
	return nil
}

// readMessage returns nil if the message is gone.
func (f fetcher) readMessage(number uint64) (*Message, error) {
	j := f.queue.journal
	record, err := j.log.Read(number)
	if len(record) == 0 || record[0] != messageRecord {
		return nil, err
	}
	if m, err := decodeMessage(string(record[1:]), j.budget.started); err == nil {
		return m, nil
	}
	return nil, nil
}

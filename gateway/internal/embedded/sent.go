package embedded

import (
	"sync"
	"sync/atomic"
)

// maxSentTopics caps the topics in all of a server's [sentRecords] together. Past it, a further
// device is not noted, and a customer who is far behind may not be told that it has lost that device.
const maxSentTopics = 500_000

// sentRecords holds the presence topics on which one connection of a customer has been sent a
// record. A subscriber that is far behind is given only the latest change of each device, and
// that may be a deletion or another customer's record. Only this set can then tell whether the
// client has a record to withdraw. It is safe for concurrent use.
type sentRecords struct {
	mu     sync.Mutex
	topics map[string]struct{}
	// withdrawnSeq is the seq of the last change that took a topic out of the set. That change
	// may be asked about again, once for each of the client's filters that matches it.
	withdrawnSeq uint64
	closed       bool
}

// add notes a topic. Total counts the topics of all connections.
func (s *sentRecords) add(topic string, total *atomic.Int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, has := s.topics[topic]; has || s.closed {
		return
	}
	if total.Add(1) > maxSentTopics {
		total.Add(-1)
		return
	}
	if s.topics == nil {
		s.topics = map[string]struct{}{}
	}
	s.topics[topic] = struct{}{}
}

// withdraw takes a topic out of the set for the change with a seq, and reports whether it was there.
func (s *sentRecords) withdraw(topic string, seq uint64, total *atomic.Int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, has := s.topics[topic]; has {
		delete(s.topics, topic)
		total.Add(-1)
		s.withdrawnSeq = seq
	}
	return s.withdrawnSeq == seq
}

// close empties the set for good.
func (s *sentRecords) close(total *atomic.Int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	total.Add(-int64(len(s.topics)))
	s.topics, s.closed = nil, true
}

package broker

import "example.com/rollcall/internal/topic"

// A readScope is the topics outside which a session's client may read nothing. It is
// worked out only once a subscription needs it. The zero readScope holds every topic.
type readScope struct {
	peer  Peer
	known *topic.Set
}

func (s *readScope) set() topic.Set {
	if s.known == nil {
		topics, prefixes := []string(nil), []string{""}
		if scoped, ok := s.peer.(ScopedPeer); ok {
			topics, prefixes = scoped.ReadScope()
		}
		s.known = new(topic.NewSet(topics, prefixes))
	}
	return *s.known
}

// search returns a cursor on the topics of a source that match filter and are in scope.
// It may yield other topics too.
func search(source Source, filter string, scope topic.Set) Cursor {
	searcher, ok := source.(Searcher)
	if !ok {
		return source.Snapshot(topic.Prefix(filter))
	}
	return searcher.Search(func(name string) (string, bool) {
		if next, ok := scope.Seek(name); !ok || next != name {
			return next, ok
		}
		return topic.Seek(filter, name)
	})
}

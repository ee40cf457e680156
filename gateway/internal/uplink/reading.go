package uplink

import (
	"errors"
	"maps"
	"slices"
	"sync"
)

// A request carries manyFilters, since NATS writes the whole session to its cluster for each. But
// a centre may close the connection over a large packet, or cut its replay short. So after a loss,
// or once a connection has ended during a reading, a request carries fewFilters.
const (
	manyFilters = 256
	fewFilters  = 8
)

// A reading asks the centre what it retains on some topics, by subscribing to each by name.
// Unlike that of a wildcard, such a replay is too short for a broker to cut.
type reading struct {
	*inbox
	wanted []string      // the topics, each once
	whole  chan struct{} // closed once awaited is empty

	mu      sync.Mutex
	awaited map[string]struct{} // the topics that should have a message, and have shown none yet
	shown   map[string][]byte   // by topic; has an entry, nil until it is shown, for each of wanted
}

// newReading reads the topics of some retained messages, of which the empty ones are deletions.
func newReading(in *inbox, expected []message) *reading {
	r := &reading{inbox: in, whole: make(chan struct{}), awaited: map[string]struct{}{}, shown: map[string][]byte{}}
	for _, m := range expected {
		witness := m.topic
		if len(m.payload) == 0 {
			// A deletion shows as nothing. The status is asked for last, so once that has
			// come, the centre has had its turn to show the topic.
			witness = in.topics.status
		}
		r.shown[m.topic], r.shown[witness], r.awaited[witness] = nil, nil, struct{}{}
	}
	r.wanted = slices.Sorted(maps.Keys(r.shown))
	return r
}

// read puts up to perPacket filters in each request. It returns errRefused if the centre has
// refused a subscription.
func (r *reading) read(perPacket int) error {
	defer r.showRetained(r.see)()
	subscribe := func(names ...string) error { return r.subscribe(0, names...) }
	err := inPackets(without(r.wanted, r.topics.status), perPacket, subscribe)
	if err == nil && slices.Contains(r.wanted, r.topics.status) {
		err = subscribe(r.topics.status)
	}
	if err == nil {
		r.awaitSilence(replayTime, r.whole)
	} else if !errors.Is(err, errRefused) {
		return err
	}
	// If the pause was the link's, the rest arrives ahead of these answers. The inbox
	// stays subscribed to the status and the checkpoint.
	if err := inPackets(without(r.wanted, r.topics.status, r.topics.checkpoint), perPacket, r.unsubscribe); err != nil {
		return err
	}
	return err
}

func (r *reading) see(m message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, wanted := r.shown[m.topic]; wanted {
		r.shown[m.topic] = m.payload
	}
	if _, awaited := r.awaited[m.topic]; awaited {
		delete(r.awaited, m.topic)
		if len(r.awaited) == 0 {
			close(r.whole)
		}
	}
}

// held returns what the centre retains on a topic, which is empty if it is known to retain
// nothing.
func (r *reading) held(topic string) (payload []byte, known bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.shown[topic], r.shown[topic] != nil || r.shown[r.topics.status] != nil
}

func without(names []string, unwanted ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(unwanted, name) })
}

// inPackets sends the requests for all filters at once, and waits for their answers. It returns
// a refusal only if nothing worse has happened.
func inPackets(filters []string, perPacket int, request func(...string) error) (worst error) {
	packets := slices.Collect(slices.Chunk(filters, perPacket))
	answers := make(chan error)
	for _, some := range packets {
		go func() { answers <- request(some...) }()
	}
	for range packets {
		if err := <-answers; err != nil && (worst == nil || errors.Is(worst, errRefused)) {
			worst = err
		}
	}
	return worst
}

package uplink

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"example.com/rollcall/gateway/internal/mqttclient"
)

// A SUBSCRIBE or UNSUBSCRIBE usually carries manyFilters, since NATS writes the whole session
// to its cluster for each such request. But a centre may close the connection over a large
// packet, or cut its replay short. So after a loss, or once a connection has ended during a
// reading, a request carries fewFilters.
const (
	manyFilters = 256
	fewFilters  = 8
)

// A reading asks the centre what it retains on some topics, by subscribing to each by name.
// A broker may cut the replay of a wildcard short, but this one is small enough to arrive whole.
type reading struct {
	*inbox
	wanted []string      // wanted lists the topics, each once.
	whole  chan struct{} // whole is closed once awaited is empty.

	mu      sync.Mutex
	awaited map[string]struct{} // awaited has the topics whose expected message has not come yet.
	shown   map[string][]byte   // shown has the payload of each wanted topic, or nil until that comes.
}

// newReading reads the topics of some retained messages, of which the empty ones are deletions.
func newReading(in *inbox, expected []message) *reading {
	r := &reading{inbox: in, whole: make(chan struct{}), awaited: map[string]struct{}{}, shown: map[string][]byte{}}
	for _, m := range expected {
		witness := m.Topic
		if len(m.Payload) == 0 {
			// No message comes for a deleted topic. The status is asked for last, so its
			// arrival proves that the centre had nothing to send for this topic.
			witness = in.topics.status
		}
		r.shown[m.Topic], r.shown[witness], r.awaited[witness] = nil, nil, struct{}{}
	}
	r.wanted = slices.Sorted(maps.Keys(r.shown))
	return r
}

// read puts up to perPacket filters in each request. It returns [mqttclient.ErrRefused] if the
// centre has refused a subscription.
func (r *reading) read(perPacket int) error {
	defer r.showRetained(r.see)()
	subscribe := func(names ...string) error { return r.client.Subscribe(0, names...) }
	err := inPackets(without(r.wanted, r.topics.status), perPacket, subscribe)
	if err == nil && slices.Contains(r.wanted, r.topics.status) {
		err = subscribe(r.topics.status)
	}
	if err == nil {
		r.client.AwaitSilence(mqttclient.ReplayTime, r.whole)
	} else if !errors.Is(err, mqttclient.ErrRefused) {
		return err
	}
	// If the silence was due to a slow link, the remaining messages arrive before the UNSUBACKs.
	// The inbox stays subscribed to the status and the checkpoint.
	if err := inPackets(without(r.wanted, r.topics.status, r.topics.checkpoint), perPacket, r.client.Unsubscribe); err != nil {
		return err
	}
	return err
}

func (r *reading) see(m message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, wanted := r.shown[m.Topic]; wanted {
		r.shown[m.Topic] = m.Payload
	}
	if _, awaited := r.awaited[m.Topic]; awaited {
		delete(r.awaited, m.Topic)
		if len(r.awaited) == 0 {
			close(r.whole)
		}
	}
}

// held returns what the centre retains on a topic. A topic that got no message is known to be
// empty only if the status, which is asked for last, has come.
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
		if err := <-answers; err != nil && (worst == nil || errors.Is(worst, mqttclient.ErrRefused)) {
			worst = err
		}
	}
	return worst
}

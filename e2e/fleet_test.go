package e2e

import (
	"strings"
	"sync"
	"testing"

	"example.com/rollcall/internal/mqtttest"
)

func TestEverySubscriberGetsTheWholeFleet(t *testing.T) {
	needCores(t)
	size := fleetSize()
	s := start(t)
	s.live.Disconnect()
	ids := names("pump-", size)
	hub := s.Connect("hub")
	// bindEvery gives every stride-th device the attributes numbered n.
	bindEvery := func(stride, n int) {
		payload := mqtttest.Carrying(mqtttest.Numbered(n))
		err := hub.Pipeline(len(ids)/stride, func(i int) mqtttest.Message { return mqtttest.BindMessage(ids[i*stride], payload) })
		if err != nil {
			t.Errorf("bind the fleet: %v", err)
		}
	}

	// One stalls in the socket and one by withholding acknowledgements, from
	// before the fleet exists until the others have all of it.
	unread := mqtttest.Watch(t, s.Addr, mqtttest.Options{Dial: dialSmallBuffer}, mqtttest.Subscription{Filter: "presence/+"})
	unread.Pause()
	unacked := mqtttest.Watch(t, s.Addr, mqtttest.Options{ReceiveMaximum: 100})
	unacked.Pause()

	bindEvery(1, 1)
	s.awaitIdle()

	const stride = 5
	var changing sync.WaitGroup
	defer changing.Wait()
	changing.Go(func() { bindEvery(stride, 2) })
	late := map[string]*mqtttest.Watcher{
		"QoS 0":              s.Watch(mqtttest.Subscription{Filter: "presence/#"}),
		"QoS 1":              mqtttest.Watch(t, s.Addr, mqtttest.Options{Version: mqtttest.V311}),
		"Receive Maximum 10": mqtttest.Watch(t, s.Addr, mqtttest.Options{ReceiveMaximum: 10}),
	}

	// The watchers themselves check that no device's seq goes back.
	final := make([]string, len(ids))
	expectFleet := func(name string, w *mqtttest.Watcher) {
		for i, id := range ids {
			want := `"n":1}`
			if i%stride == 0 {
				want = `"n":2}`
			}
			m := w.AwaitMessage(id, name, func(m mqtttest.Message) bool {
				return strings.Contains(m.Payload, want) && strings.Contains(m.Payload, `"isReporting":true`)
			})
			if final[i] == "" {
				final[i] = m.Payload
			} else if m.Payload != final[i] {
				t.Fatalf("the subscriber with %s ended with\n\t%s\nand another with\n\t%s", name, m.Payload, final[i])
			}
		}
	}
	for name, w := range late {
		expectFleet(name, w)
	}
	unread.Resume()
	unacked.Resume()
	expectFleet("a full socket", unread)
	expectFleet("a full window", unacked)
}

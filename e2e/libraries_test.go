package e2e

import (
	"testing"
	"time"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

// pump is the device that a scene follows.
const pump = "pump"

// A library is an MQTT client that people really use.
type library interface {
	// connect takes a keepalive in seconds; 0 is one that no test outlasts.
	connect(e endpoint, id string, keepAlive uint16) libraryConn
	// subscribe connects as a tool, and returns once it is subscribed.
	subscribe(e endpoint, filter string, deliver func(mqtttest.Message))
}

type libraryConn interface {
	publish(mqtttest.Message)
	disconnect()
}

// A scene is a gateway whose publishers and subscribers all use one library.
type scene struct {
	*site
	library library
	changes <-chan mqtttest.Message
}

func newScene(t *testing.T, l library) *scene {
	t.Helper()
	s := &scene{site: start(t), library: l}
	s.changes = s.subscribe()
	return s
}

func eachLibrary(t *testing.T, test func(s *scene)) {
	t.Parallel()
	for name, l := range map[string]library{
		"paho.golang":      pahoV5{},
		"paho.mqtt.golang": pahoV311{},
		"mosquitto":        mosquitto{"mqttv311"},
	} {
		runParallel(t, name, func(t *testing.T) { test(newScene(t, l)) })
	}
}

func (s *scene) subscribe() <-chan mqtttest.Message {
	s.T.Helper()
	messages := make(chan mqtttest.Message, 100) // No scene publishes that many.
	s.library.subscribe(s.endpoint, wire.PresenceTopic(pump), func(m mqtttest.Message) { messages <- m })
	return messages
}

func (s *scene) connect(id string) libraryConn {
	s.T.Helper()
	return s.library.connect(s.endpoint, id, 0)
}

// connectByRelay makes a connection that the test can break.
func (s *scene) connectByRelay(id string, keepAlive uint16) (libraryConn, *relay) {
	s.T.Helper()
	r := newRelay(s.T, s.Addr)
	return s.library.connect(endpointAt(s.T, r.addr), id, keepAlive), r
}

func (s *scene) next(messages <-chan mqtttest.Message) mqtttest.Record {
	s.T.Helper()
	select {
	case m := <-messages:
		r, err := mqtttest.ParseRecord(m)
		if err != nil {
			s.T.Fatal(err)
		}
		return r
	case <-time.After(mqtttest.Patience):
		s.T.Fatal("no record arrived")
		return mqtttest.Record{}
	}
}

// expect checks the pump's next record, for a live and for a late subscriber.
func (s *scene) expect(want mqtttest.State) {
	s.T.Helper()
	live := s.next(s.changes)
	if live.State() != want {
		s.T.Fatalf("got %s, want %+v", live, want)
	}
	late := s.next(s.subscribe())
	mqtttest.Equal(s.T, "the late subscriber's record", late.String(), live.String())
	mqtttest.Equal(s.T, "RETAIN for the late subscriber", late.Message.Retain, true)
}

func TestConnectAndCleanDisconnect(t *testing.T) {
	eachLibrary(t, func(s *scene) {
		c := s.connect(pump)
		s.expect(online(""))
		c.publish(mqtttest.BindMessage(pump, mqtttest.Carrying(mqtttest.Numbered(1))))
		s.expect(online("").With(mqtttest.Numbered(1)))
		c.disconnect()
		s.expect(offline(wire.Disconnected, "").With(mqtttest.Numbered(1)))
	})
}

func TestConnectionReset(t *testing.T) {
	eachLibrary(t, func(s *scene) {
		_, network := s.connectByRelay(pump, 0)
		s.expect(online(""))
		network.reset()
		s.expect(offline(wire.ConnectionLost, ""))
	})
}

func TestKeepaliveTimeout(t *testing.T) {
	eachLibrary(t, func(s *scene) {
		_, network := s.connectByRelay(pump, 2)
		s.expect(online(""))
		network.silence()
		s.expect(offline(wire.KeepaliveTimeout, ""))
	})
}

func TestBindAndUnbind(t *testing.T) {
	eachLibrary(t, func(s *scene) {
		hub := s.connect("hub")
		hub.publish(mqtttest.BindMessage(pump, "1"))
		s.expect(online("hub"))
		hub.publish(mqtttest.UnbindMessage(pump))
		s.expect(offline(wire.Unbound, "hub"))
	})
}

func TestMoveBetweenHubs(t *testing.T) {
	eachLibrary(t, func(s *scene) {
		a, b := s.connect("hub-a"), s.connect("hub-b")
		a.publish(mqtttest.BindMessage(pump, "1"))
		s.expect(online("hub-a"))
		b.publish(mqtttest.BindMessage(pump, "1"))
		s.expect(online("hub-b"))

		a.disconnect()
		s.live.Await("hub-a", offline(wire.Disconnected, ""))
		b.publish(mqtttest.UnbindMessage(pump))
		s.expect(offline(wire.Unbound, "hub-b"))
	})
}

func TestLostHub(t *testing.T) {
	eachLibrary(t, func(s *scene) {
		hub, network := s.connectByRelay("hub", 0)
		hub.publish(mqtttest.BindMessage(pump, "1"))
		s.expect(online("hub"))
		network.reset()
		s.expect(offline(wire.HubLost, "hub"))
		s.live.Await("hub", offline(wire.ConnectionLost, ""))
	})
}

func TestLeaseOutlivesItsConnectionAndExpires(t *testing.T) {
	eachLibrary(t, func(s *scene) {
		hub := s.connect("hub")
		hub.publish(mqtttest.BindMessage(pump, longLease))
		s.expect(online("hub"))
		hub.disconnect()
		s.live.Await("hub", offline(wire.Disconnected, ""))

		s.connect("hub").publish(mqtttest.BindMessage(pump, shortLease))
		s.expect(offline(wire.LeaseExpired, "hub"))
	})
}

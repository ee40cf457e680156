package e2e

import (
	"net/http"
	"testing"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

func TestHTTPStrategyDecides(t *testing.T) {
	t.Parallel()
	v := newService(t)
	s := start(t, v.decide)
	hub, attributes := s.Connect("hub"), mqtttest.Numbered(1)

	hub.Bind("pump/1", mqtttest.Carrying(attributes))
	v.answer(question{"pump/1", "bind", true, "hub", attributes}, reporting(true))
	s.expect("pump/1", online("hub").With(attributes))

	hub.Unbind("pump/1")
	v.answer(question{"pump/1", "unbind", false, "hub", attributes}, reply{status: http.StatusBadGateway})
	s.live.Expect("pump/1", offline(wire.StrategyError, "hub").With(attributes))

	// The retry is never answered, and the stop does not wait for it.
	mqtttest.Equal(t, "the retry's event", v.next().Event, "recheck")
	s.stop()
}

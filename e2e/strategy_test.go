package e2e

import (
	"net/http"
	"testing"
	"time"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

var strategyError = mqtttest.State{Bound: true, Reason: wire.StrategyError}

func TestHTTPStrategyIsToldOfEachEvent(t *testing.T) {
	t.Parallel()
	v := newService(t)
	s := start(t, v.decide)
	hub := s.Connect("hub")

	hub.Bind("pump/1", mqtttest.Carrying(mqtttest.Numbered(1)))
	c := v.next()
	mqtttest.Equal(t, "method", c.request.Method, http.MethodPost)
	mqtttest.Equal(t, "path", c.request.URL.Path, "/presence")
	mqtttest.Equal(t, "content type", c.request.Header.Get("Content-Type"), "application/json")
	mqtttest.Equal(t, "body", c.question, question{"pump/1", "bind", true, "hub", mqtttest.Numbered(1)})
	s.expectNoRecordYet("pump/1")
	c.reply <- reporting(true)
	s.expect("pump/1", online("hub").With(mqtttest.Numbered(1)))

	hub.Unbind("pump/1")
	v.answer(question{"pump/1", "unbind", false, "hub", mqtttest.Numbered(1)}, reporting(false))
	s.expect("pump/1", offline(wire.Unbound, "hub").With(mqtttest.Numbered(1)))

	direct := s.Connect("pump-2")
	v.answer(question{Device: "pump-2", Event: "bind", IsBound: true}, reporting(true))
	s.expect("pump-2", online(""))
	direct.Reset()
	v.answer(question{Device: "pump-2", Event: "unbind"}, reporting(false))
	s.expect("pump-2", offline(wire.ConnectionLost, ""))
}

// expectNoRecordYet is expectNothing for a device whose evaluation is being
// held. It also shows that the others do not wait for it.
func (s *site) expectNoRecordYet(id string) {
	s.T.Helper()
	s.Connect("bystander")
	s.expect("bystander", online(""))
	mqtttest.Equal(s.T, "records before the answer", len(s.live.Unread(id)), 0)
}

func TestHTTPStrategyOverrulesTheBinding(t *testing.T) {
	t.Parallel()
	v := newService(t)
	s := start(t, v.decide)
	tool := s.Tool()

	tool.Bind(pump, "")
	v.next().reply <- reporting(false)
	s.expect(pump, mqtttest.State{Bound: true, Reason: wire.Strategy})

	// A repeated bind is evaluated, since the device is not reporting.
	tool.Bind(pump, "")
	v.next().reply <- reporting(true)
	s.expect(pump, online(""))

	tool.Unbind(pump)
	v.next().reply <- reporting(true)
	s.expect(pump, mqtttest.State{Reporting: true, Reason: wire.Strategy})
}

func TestBadAnswerIsAStrategyErrorAndIsRetried(t *testing.T) {
	t.Parallel()
	for name, bad := range map[string]reply{
		"status 500":    {http.StatusInternalServerError, `{"isReporting":true}`},
		"status 201":    {http.StatusCreated, `{"isReporting":true}`},
		"empty body":    {http.StatusOK, ""},
		"not JSON":      {http.StatusOK, "yes"},
		"missing field": {http.StatusOK, "{}"},
		"not a boolean": {http.StatusOK, `{"isReporting":"true"}`},
	} {
		runParallel(t, name, func(t *testing.T) {
			v := newService(t)
			s := start(t, v.decide)
			s.Connect(pump)
			v.next().reply <- bad
			s.expect(pump, strategyError)

			v.answer(question{Device: pump, Event: "recheck", IsBound: true}, reporting(true))
			s.expect(pump, online(""))
		})
	}
}

func TestLateAnswerIsAStrategyError(t *testing.T) {
	t.Parallel()
	v := newService(t)
	s := start(t, v.decide, func(cfg *gateway.Config) { cfg.Devices[0].Timeout = 200 * time.Millisecond })
	s.Connect(pump)
	s.expect(pump, strategyError)

	v.release()
	s.expect(pump, online(""))
}

func TestOneDevicesEventsAreEvaluatedInOrder(t *testing.T) {
	t.Parallel()
	const events = 20
	v := newService(t)
	s := start(t, v.decide)
	tool := s.Tool()
	for n := range events {
		tool.Bind(pump, mqtttest.Carrying(mqtttest.Numbered(n)))
	}
	s.awaitPool(pool{Workers: s.cfg.Pool.MinWorkers, Running: 1, Blocked: events - 1})

	for n := range events {
		v.answer(question{pump, "bind", true, "", mqtttest.Numbered(n)}, reporting(true))
		s.live.Expect(pump, online("").With(mqtttest.Numbered(n)))
	}
}

func TestFirstMatchingRuleApplies(t *testing.T) {
	t.Parallel()
	v := newService(t)
	exception := func(cfg *gateway.Config) {
		cfg.Devices = []gateway.Rule{{Match: "pump*-local", Strategy: gateway.AlwaysOn}}
	}
	s := start(t, exception, v.decide)

	// The service holds its answers, so a record shows that it was not asked.
	s.Connect("pump/a-local")
	s.expect("pump/a-local", online(""))
	s.Connect("pump/a")
	mqtttest.Equal(t, "device asked about", v.next().Device, "pump/a")
}

func TestStopCancelsEvaluations(t *testing.T) {
	t.Parallel()
	v := newService(t)
	s := start(t, v.decide)
	c := s.Connect(pump)
	v.next().reply <- reporting(true)
	s.expect(pump, online(""))
	c.Bind(pump, mqtttest.Carrying(mqtttest.Numbered(1)))
	v.next() // never answered

	s.stop()
	s.live.Expect(pump, offline(wire.Shutdown, "").With(mqtttest.Numbered(1)))
}

func TestStartEvaluatesLeasesAfresh(t *testing.T) {
	t.Parallel()
	v := newService(t)
	s := start(t, v.decide)
	s.Tool().Bind(pump, longLease)
	v.next().reply <- reporting(true)
	s.expect(pump, online(""))

	s.stop()
	s.start()
	s.expect(pump, online(""))
	v.answer(question{Device: pump, Event: "recheck", IsBound: true}, reporting(false))
	s.expect(pump, mqtttest.State{Bound: true, Reason: wire.Strategy})
}

func TestStartRetriesStrategyErrors(t *testing.T) {
	t.Parallel()
	v := newService(t)
	s := start(t, v.decide)
	c := s.Connect(pump)
	v.next().reply <- reporting(true)
	c.Disconnect()
	v.next().reply <- reply{status: http.StatusBadGateway}
	s.live.Await(pump, mqtttest.State{Reason: wire.StrategyError})

	s.stop()
	v.release()
	s.start()
	r := s.live.AwaitFunc(pump, "a fresh evaluation", func(r mqtttest.Record) bool { return r.Reason != wire.StrategyError })
	if r.IsBound || r.IsReporting {
		t.Errorf("got %s for a device that is gone", r)
	}
}

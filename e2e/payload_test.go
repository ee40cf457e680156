package e2e

import (
	"fmt"
	"strings"
	"testing"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

func TestPayloadsThatCountAsEmpty(t *testing.T) {
	t.Parallel()
	s := start(t)
	hub := s.connect("hub")
	payloads := []string{"", "1", "online", `[{"ttl":60}]`, "\xff\x00", "{}", `{"battery":80}`}
	ids := names("pump-", len(payloads))
	for i, id := range ids {
		hub.bind(id, payloads[i])
		s.expect(id, online("hub"))
	}

	// None of them made a lease.
	hub.Reset()
	for _, id := range ids {
		s.expect(id, offline(wire.HubLost, "hub"))
	}
}

func TestPayloadsAtTheLimitsAreAccepted(t *testing.T) {
	t.Parallel()
	s := start(t)
	largest := attributesOf(4096)
	s.connect("hub").bind(pump, fmt.Sprintf(`{"ttl":31536000,"attributes":%s}`, largest))
	s.expect(pump, online("hub").With(largest))
}

func TestBadPayloadIsRefusedLoggedAndCounted(t *testing.T) {
	t.Parallel()
	bad := []string{
		`{`, `{"ttl":60} x`, `{ttl:60}`,
		`{"ttl":0}`, `{"ttl":-1}`, `{"ttl":31536001}`, `{"ttl":"60"}`,
		`{"attributes":[1]}`, carrying(attributesOf(4097)),
	}
	eachVersion(t, func(t *testing.T, v mqtttest.Version) {
		s := start(t)
		s.connect("hub-a").bind("known", carrying(numbered(1)))
		s.expect("known", online("hub-a").With(numbered(1)))
		hub, subscriber := s.connectWith(mqtttest.Options{ID: "hub-b", Version: v}), s.tool()
		subscriber.Subscribe(mqtttest.Subscription{Filter: "devices/newcomer/#", QoS: 1})

		for _, payload := range bad {
			for i, id := range []string{"newcomer", "known"} {
				m := bindMessage(id, payload)
				m.QoS = byte(1 + i)
				equal(t, fmt.Sprintf("answer to %.40s at QoS %d", payload, m.QoS), hub.Publish(m), refusal(v, codeInvalidPayload))
			}
		}

		s.expectNothing("newcomer", "known")
		s.expectRefusals("bad_payload", uint64(2*len(bad)))
		if !strings.Contains(s.log.String(), "newcomer") {
			t.Error("the log does not name the device")
		}
		hub.publish(mqtttest.Message{Topic: "devices/newcomer/end", QoS: 1})
		equal(t, "refused binds that were forwarded", len(subscriber.Until("devices/newcomer/end")), 0)
	})
}

func TestAttributesAreKeptReplacedAndCleared(t *testing.T) {
	t.Parallel()
	s := start(t)
	hub := s.connect("hub")
	const first, second = `{"fw":"1.2","ports":[1,2]}`, `{"model":"X"}`

	hub.bind(pump, carrying(first))
	s.expect(pump, online("hub").With(first))
	hub.unbind(pump)
	s.expect(pump, offline(wire.Unbound, "hub").With(first))
	hub.bind(pump, `{"ttl":3600}`)
	s.expect(pump, online("hub").With(first))
	hub.bind(pump, carrying(second))
	s.expect(pump, online("hub").With(second))
	hub.bind(pump, carrying("{}"))
	s.expect(pump, online("hub"))
}

func TestAttributesPast64MiBInAllAreRefused(t *testing.T) {
	if raceDetector {
		t.Skip("parsing 64 MiB takes too long under the race detector")
	}
	const size = 4096
	s := start(t)
	s.live.Disconnect()
	tool := s.tool()
	ids, payload := names("pump-", 64<<20/size), carrying(attributesOf(size))
	if err := tool.Pipeline(len(ids), func(i int) mqtttest.Message { return bindMessage(ids[i], payload) }); err != nil {
		t.Fatal(err)
	}

	equal(t, "answer to more attributes", tool.Publish(bindMessage("extra", carrying(numbered(1)))), codeQuotaExceeded)
	tool.bind("extra", "")
	tool.bind(ids[0], payload)
	tool.bind(ids[0], carrying("{}"))
	tool.bind("extra", payload)
	s.watch(mqtttest.Subscription{Filter: "presence/extra"}).Await("extra", online("").With(attributesOf(size)))
}

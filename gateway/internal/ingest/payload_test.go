package ingest_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

func TestPayloadsThatCountAsEmpty(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t)
		hub := s.Connect("hub")
		payloads := []string{"", "1", "online", `[{"ttl":60}]`, "\xff\x00", "{}", `{"battery":80}`}
		var ids []string
		for i, payload := range payloads {
			id := fmt.Sprint("pump-", i)
			hub.Bind(id, payload)
			s.Expect(id, online("hub"))
			ids = append(ids, id)
		}

		// None of them made a lease.
		hub.Reset()
		for _, id := range ids {
			s.Expect(id, offline(wire.HubLost, "hub"))
		}
	})
}

func TestPayloadsAtTheLimitsAreAccepted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t)
		largest := mqtttest.AttributesOfSize(4096)
		s.Connect("hub").Bind(pump, fmt.Sprintf(`{"ttl":31536000,"attributes":%s}`, largest))
		s.Expect(pump, online("hub").With(largest))
	})
}

func TestBadPayloadIsRefusedLoggedAndCounted(t *testing.T) {
	bad := []string{
		`{`, `{"ttl":60} x`, `{ttl:60}`,
		`{"ttl":0}`, `{"ttl":-1}`, `{"ttl":31536001}`, `{"ttl":"60"}`,
		`{"attributes":[1]}`, mqtttest.Carrying(mqtttest.AttributesOfSize(4097)),
	}
	sitetest.EachVersion(t, func(t *testing.T, v mqtttest.Version) {
		s := sitetest.Start(t)
		s.Connect("hub-a").Bind("known", mqtttest.Carrying(mqtttest.Numbered(1)))
		s.Expect("known", online("hub-a").With(mqtttest.Numbered(1)))
		hub, subscriber := s.ConnectWith(mqtttest.Options{ID: "hub-b", Version: v}), s.Subscriber("devices/newcomer/#")

		for _, payload := range bad {
			for i, id := range []string{"newcomer", "known"} {
				m := mqtttest.BindMessage(id, payload)
				m.QoS = byte(1 + i)
				mqtttest.Equal(t, fmt.Sprintf("answer to %.40s at QoS %d", payload, m.QoS), hub.Publish(m), v.Code(mqtttest.CodeInvalidPayload, 0))
			}
		}

		s.ExpectNothing("newcomer", "known")
		s.ExpectRefusals("bad_payload", uint64(2*len(bad)))
		if !strings.Contains(s.Log.String(), "newcomer") {
			t.Error("the log does not name the device")
		}
		s.ExpectTopics(subscriber)
	})
}

func TestAttributesAreKeptReplacedAndCleared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t)
		hub := s.Connect("hub")
		const first, second = `{"fw":"1.2","ports":[1,2]}`, `{"model":"X"}`

		hub.Bind(pump, mqtttest.Carrying(first))
		s.Expect(pump, online("hub").With(first))
		hub.Unbind(pump)
		s.Expect(pump, offline(wire.Unbound, "hub").With(first))
		hub.Bind(pump, `{"ttl":3600}`)
		s.Expect(pump, online("hub").With(first))
		hub.Bind(pump, mqtttest.Carrying(second))
		s.Expect(pump, online("hub").With(second))
		hub.Bind(pump, mqtttest.Carrying("{}"))
		s.Expect(pump, online("hub"))
	})
}

func TestAttributesPastTheLimitInAllAreRefused(t *testing.T) {
	mqtttest.Equal(t, "the default limit", config.Default().Presence.MaxAttributeBytes, 64<<20)
	synctest.Test(t, func(t *testing.T) {
		const size, devices = 4096, 4
		s := sitetest.Start(t, func(s *sitetest.Site) { s.Config.Presence.MaxAttributeBytes = devices * size })
		tool, largest := s.Tool(), mqtttest.AttributesOfSize(size)
		for i := range devices {
			tool.Bind(fmt.Sprint("pump-", i), mqtttest.Carrying(largest))
			synctest.Wait()
		}

		code := tool.Publish(mqtttest.BindMessage("extra", mqtttest.Carrying(mqtttest.Numbered(1))))
		mqtttest.Equal(t, "answer to more attributes", code, mqtttest.CodeQuotaExceeded)
		tool.Bind("extra", "")
		tool.Bind("pump-0", mqtttest.Carrying(largest))
		tool.Bind("pump-0", mqtttest.Carrying("{}"))
		tool.Bind("extra", mqtttest.Carrying(largest))
		s.Await("extra", online("").With(largest))
	})
}

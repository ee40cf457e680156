package embedded_test

import (
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

const (
	assistantID     = "3j0usljhkY8XLDgOOWXUII"
	assistantStatus = "homeassistant/status"
)

func TestToolsAreNotDevices(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t)
		for _, o := range []mqtttest.Options{
			{Version: mqtttest.V5},
			{Version: mqtttest.V311},
			{ID: "mosq-abc"},
			{ID: "mosqsub/123-host", Version: mqtttest.V31},
			{ID: "mqttjs_1a2b"},
			{ID: "mqtt-explorer-1a2b"},
			{ID: "nodered0123456789abcdef"},
			{ID: "nodered_0123456789abcdef"},
			{ID: "paho-c-pub"},
			{ID: "paho-cs-sub"},
			{ID: "ExampleClientPub"},
			mqtttest.Options{ID: assistantID}.WithWill(assistantStatus, "offline"),
		} {
			s.ConnectWith(o).Disconnect()
		}
		s.Connect("mosque")
		s.Live.Expect("mosque", online(""))
		s.Connect("nodered-barn")
		s.ExpectDevices(s.Live, "mosque", "nodered-barn")
	})
}

func TestIgnoreClientsReplacesTheDefaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, func(s *sitetest.Site) { s.Config.Presence.IgnoreClients = []string{"dashboard-*"} })
		s.Connect("dashboard-1").Bind("pump", "")
		s.Connect("mosq-abc")
		s.Expect("pump", online(""))
		s.Expect("mosq-abc", online(""))
		s.ExpectDevices(s.Live, "pump", "mosq-abc")
	})
}

func TestOnlyAToolThatDisconnectsLeavesALease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, func(s *sitetest.Site) { s.Config.Presence.DefaultTTL = time.Second })
		lost, leaving := s.Tool(), s.Tool()
		lost.Bind("valve", "")
		leaving.Bind("pump", "")
		s.Expect("valve", online(""))
		s.Expect("pump", online(""))

		lost.Reset()
		leaving.Disconnect()
		s.Expect("valve", offline(wire.HubLost, ""))
		s.ExpectNothing("pump")
		time.Sleep(time.Second)
		s.Expect("pump", offline(wire.LeaseExpired, ""))
	})
}

func TestHomeAssistantWithALoginIsAToolUnlessItUsesItsName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithLogins, sitetest.WithACL("pattern write "+assistantStatus+"\n"))
		s.Listener(1).ConnectWith(mqtttest.AsClient("hub-1", "hub-"+assistantID).WithWill(assistantStatus, "offline"))
		s.Listener(1).ConnectWith(mqtttest.As("pump-1").WithWill(assistantStatus, "offline"))
		s.ExpectDevices(s.Live, "pump-1")
	})
}

func TestObserverConnectsWithAWillThatIsNeverPublished(t *testing.T) {
	sitetest.EachVersion(t, func(t *testing.T, v mqtttest.Version) {
		s := sitetest.Start(t, sitetest.WithLogins, sitetest.WithPresets)
		subscriber := s.Subscriber("#")
		for topic, payload := range map[string]string{assistantStatus: "offline", sitetest.PlugLWT: "Offline"} {
			o := mqtttest.AsClient("viewer", assistantID).WithWill(topic, payload)
			o.Version = v
			observer := s.Listener(1).ConnectWith(o)
			observer.Publish(mqtttest.Message{Topic: assistantStatus, Payload: "online"})
			observer.ExpectAlive()
			observer.Reset()
		}
		s.ExpectTopics(subscriber)
	})
}

func TestThingsBoardGatewayWithoutAClientIDIsAHub(t *testing.T) {
	const connect, valve = "v1/gateway/connect", `{"device":"valve-1"}`
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithLogins, sitetest.WithPresets)
		tools := func() int {
			var status report.Status
			s.Server.FillStatus(&status)
			return len(status.Tools)
		}
		before := tools()
		gateway := s.Listener(1).ConnectWith(mqtttest.AsClient("hub-1", ""))
		gateway.Tell(connect, valve)
		mqtttest.Equal(t, "tools listed", tools(), before)
		s.Expect("hub-1", online(""))
		s.Expect("valve-1", online("hub-1"))
		gateway.Disconnect()
		s.Expect("hub-1", offline(wire.Disconnected, ""))
		s.Expect("valve-1", offline(wire.HubLost, "hub-1"))

		// An admin stays a tool.
		s.Listener(1).ConnectWith(mqtttest.AsClient("root", "")).Tell(connect, valve)
		s.Expect("valve-1", online(""))
		s.ExpectDevices(s.Live, "hub-1", "valve-1")
	})
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithPresets)
		s.ConnectWith(mqtttest.AsClient("access-token", "")).Tell(connect, valve)
		s.Expect("valve-1", online("gateway@127.0.0.1"))
		s.ExpectDevices(s.Live, "gateway@127.0.0.1", "valve-1")
	})
}

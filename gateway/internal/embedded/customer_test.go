package embedded_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"example.com/rollcall/gateway/internal/roster"
	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

// withCustomers confines viewer to the label customer=acme, and auditor to the ids valve-*.
func withCustomers(s *sitetest.Site) {
	sitetest.WithLogins(s)
	s.Config.Auth.Users[1].Labels, _ = wire.NewLabels(wire.Label{Key: "customer", Value: "acme"})
	s.Config.Auth.Users[2].Devices = []string{"valve-*"}
}

func importRoster(s *sitetest.Site, file string) {
	s.T.Helper()
	if _, err := s.Roster.Import(s.T.Context(), []byte(file), roster.ImportOptions{}); err != nil {
		s.T.Fatal(err)
	}
}

func TestCustomerReadsOnlyItsOwnDevices(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, withCustomers)
		importRoster(s, "id,customer\npump,acme\nvalve-1,beta\n")
		hub := s.Connect("hub")
		hub.Bind("pump", "")
		hub.Bind("valve-1", "")
		hub.Retain("devices/valve-1/kept", "x")
		synctest.Wait()
		for user, own := range map[string]string{"viewer": "pump", "auditor": "valve-1"} {
			// The client id would give a device its topics, but gives a customer nothing.
			w := s.Listener(1).WatchWith(mqtttest.AsClient(user, "mine"), mqtttest.Subscription{Filter: "#", QoS: 1})
			s.ExpectDevices(w, own)
			w.Expect(own, mqtttest.Online("")) // The hub is not the customer's, and so is not named.
			sitetest.Received(w.Client)
			hub.Say("devices/pump/t", "devices/valve-1/t", "devices/mine/t", "devices/"+user+"/t", "devices/pump", "plant/t")
			s.ExpectTopics(w.Client, "devices/"+own+"/t")
			w.Disconnect()
		}

		viewer := s.LogIn("viewer")
		mqtttest.Equal(t, "answer for another's device", viewer.SubscribeTo("+/valve-1/#"), viewer.SubscribeTo("+/unknown/#"))
		mqtttest.Equal(t, "answer for another's record", viewer.SubscribeTo("presence/valve-1"), viewer.SubscribeTo("presence/unknown"))
		s.ExpectTopics(viewer)
	})
}

func TestChangeOfLabelAppliesToOpenSubscriptions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, withCustomers)
		pump := s.Connect("pump")
		w := s.Listener(1).WatchWith(mqtttest.As("viewer"), mqtttest.Subscription{Filter: "#", QoS: 1})
		s.ExpectDevices(w)

		importRoster(s, "id,customer\npump,acme\nnew,acme\n")
		w.Expect("pump", mqtttest.Online(""))
		w.Expect("new", mqtttest.Offline(wire.NeverSeen, ""))
		pump.Say("devices/pump/before")
		s.ExpectTopics(w.Client, "devices/pump/before")

		importRoster(s, "id,customer\npump,beta\n")
		if err := s.Roster.Remove("new"); err != nil {
			t.Fatal(err)
		}
		w.Expect("pump", mqtttest.State{Deleted: true})
		w.Expect("new", mqtttest.State{Deleted: true})
		s.ExpectDevices(s.Listener(1).WatchWith(mqtttest.AsClient("viewer", "late")))
		pump.Say("devices/pump/after")
		pump.Disconnect()
		s.ExpectTopics(w.Client)
		w.ExpectNothing("pump", "new")
	})
}

// A subscriber that is far behind gets only each device's latest change, and that no longer says whose it was.
func TestCustomerFarBehindIsToldOfTheDevicesThatItLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, withCustomers)
		importRoster(s, "id,customer\nremoved,acme\nsold,acme\nstays,acme\n")
		o := mqtttest.As("viewer")
		o.ManualAcks, o.ReceiveMaximum = true, 1
		viewer := s.Listener(1).ConnectWith(o)
		viewer.Subscribe(mqtttest.Subscription{Filter: "presence/+", QoS: 1})
		viewer.Ack(viewer.Next())
		viewer.Ack(viewer.Next())
		unacknowledged := viewer.Next()

		importRoster(s, "id,customer\nsold,beta\ngone,beta\n")
		importRoster(s, "id,customer\nsold,gamma\n")
		if err := errors.Join(s.Roster.Remove("removed"), s.Roster.Remove("gone")); err != nil {
			t.Fatal(err)
		}
		others := []byte("id\n")
		for i := range 10_001 {
			others = fmt.Appendln(others, i)
		}
		importRoster(s, string(others))

		viewer.Ack(unacknowledged)
		for _, topic := range []string{"presence/sold", "presence/removed"} {
			m := viewer.Next()
			mqtttest.Equal(t, "message", m.Topic+"="+m.Payload, topic+"=")
			viewer.Ack(m)
		}
		importRoster(s, "id,name\nsold,Renamed\n")
		s.ExpectTopics(viewer)
	})
}

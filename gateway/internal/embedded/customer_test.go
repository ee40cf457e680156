package embedded_test

import (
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

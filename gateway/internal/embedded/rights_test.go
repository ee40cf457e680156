package embedded_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
)

const plantACL = `
pattern write logs/%u/%c
pattern deny devices/+/secret
user pump-1
topic read plant/#
topic deny plant/payroll
topic write alarms
topic write presence/#
user viewer
topic write alarms
topic deny presence/pump-2
`

func TestRights(t *testing.T) {
	for name, tt := range map[string]struct {
		user, acl                string
		publishes, cannotPublish string
		reads, cannotRead        string
	}{
		"device": {
			user:          "pump-1",
			publishes:     "devices/pump-1/flow devices/pump-1/a/b devices/pump-1/bind",
			cannotPublish: "devices/pump-2/flow devices/pump-2/bind devices/pump-2/unbind devices/pump-10/flow alarms presence/pump-1",
			reads:         "devices/pump-1/# presence/pump-1 presence/+ # $share/g/devices/pump-1/#",
			cannotRead:    "devices/pump-2/# presence/pump-2 plant/# $share/g/devices/pump-2/#",
		},
		"hub": {
			user:          "hub-1",
			publishes:     "devices/hub-1/load devices/valve-1/bind devices/valve-1/flow devices/valve-a%2Fb/bind",
			cannotPublish: "devices/pump-1/bind devices/hub-2/load presence/valve-1",
			reads:         "devices/valve-1/# devices/+/set presence/valve-1 presence/hub-1",
			cannotRead:    "devices/pump-1/# presence/hub-2",
		},
		"observer": {
			user:          "viewer",
			cannotPublish: "alarms devices/viewer/x devices/pump-1/bind presence/pump-1",
			reads:         "# presence/pump-1 devices/pump-1/# alarms",
		},
		"admin": {
			user:          "root",
			publishes:     "alarms devices/pump-1/bind devices/pump-1/unbind",
			cannotPublish: "presence/pump-1 presence",
			reads:         "# presence/pump-1",
		},
		"device with an ACL": {
			user: "pump-1", acl: plantACL,
			publishes:     "alarms logs/pump-1/pump-1 devices/pump-1/flow",
			cannotPublish: "plant/news logs/pump-2/pump-2 devices/pump-1/secret presence/pump-1",
			reads:         "plant/# plant/news devices/pump-1/#",
			cannotRead:    "plant/payroll alarms devices/pump-1/secret",
		},
		"observer with an ACL": {user: "viewer", acl: plantACL, cannotPublish: "alarms", reads: "presence/pump-1", cannotRead: "presence/pump-2"},
		"admin with an ACL":    {user: "root", acl: plantACL, publishes: "alarms", cannotPublish: "devices/pump-1/secret"},
	} {
		sitetest.Run(t, name, func(t *testing.T) {
			s := sitetest.Start(t, sitetest.WithLogins)
			if tt.acl != "" {
				sitetest.WithACL(tt.acl)(s)
				s.Reload()
			}
			c := s.LogIn(tt.user)
			c.Say(strings.Fields(tt.publishes)...)
			for topic := range strings.FieldsSeq(tt.cannotPublish) {
				c.ExpectMayNotPublish(topic)
			}
			for filter := range strings.FieldsSeq(tt.reads) {
				mqtttest.Equal(t, "SUBACK for "+filter, c.SubscribeTo(filter), 1)
			}
			for filter := range strings.FieldsSeq(tt.cannotRead) {
				mqtttest.Equal(t, "SUBACK for "+filter, c.SubscribeTo(filter), mqtttest.CodeNotAuthorized)
			}
			s.ExpectRefusals("not_authorized", uint64(len(strings.Fields(tt.cannotPublish+" "+tt.cannotRead))))
		})
	}
}

func TestDeviceMayPublishOnlyUnderItsID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sitetest.Start(t, sitetest.WithLogins).LogIn("pump-1").ExpectMayNotPublish("devices/pump-1")
	})
}

func TestUnauthorizedMessageGoesNowhere(t *testing.T) {
	sitetest.EachVersion(t, func(t *testing.T, v mqtttest.Version) {
		s := sitetest.Start(t, sitetest.WithLogins)
		viewer, o := s.LogIn("viewer"), mqtttest.As("pump-1")
		viewer.SubscribeTo("devices/#")
		o.Version = v
		c := s.Listener(1).ConnectWith(o)
		for qos := range byte(3) {
			for _, topic := range []string{"devices/pump-2/bind", "devices/pump-2/set"} {
				code := c.Publish(mqtttest.Message{Topic: topic, Payload: "x", QoS: qos, Retain: true})
				if qos > 0 {
					mqtttest.Equal(t, "answer", code, v.Code(mqtttest.CodeNotAuthorized, 0))
				}
			}
		}
		mqtttest.Equal(t, "SUBACK", c.SubscribeTo("devices/pump-2/#"), v.Code(mqtttest.CodeNotAuthorized, 0x80))
		viewer.SubscribeTo("devices/pump-2/#") // This would bring anything that was retained.
		c.Say("devices/pump-1/flow")
		s.ExpectTopics(viewer, "devices/pump-1/flow")
		s.ExpectRefusals("not_authorized", 7)
		s.ExpectDevices(s.Live, "pump-1")
	})
}

func TestAnonymousClientsAreConfinedByAnACL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithLogins, sitetest.WithACL("topic lobby/#\n"))
		c := s.Connect("guest")
		c.Say("lobby/hello", "devices/guest/x")
		c.ExpectMayNotPublish("devices/pump-1/bind")
		mqtttest.Equal(t, "SUBACK", c.SubscribeTo("plant/#"), mqtttest.CodeNotAuthorized)
	})
}

func TestSourceTopicsNeedTheRightToBind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithLogins, sitetest.WithPresets, sitetest.WithACL("pattern deny tele/valve-9/LWT\nuser pump-2\ntopic write tele/#\n"))
		for _, tt := range []struct {
			user, topic, payload string
			want                 byte
		}{
			{"pump-1", "tele/pump-1/LWT", "Online", 0},
			{"pump-1", "tele/pump-1/SENSOR", "{}", 0},
			{"pump-1", "tele/pump-2/SENSOR", "{}", mqtttest.CodeNotAuthorized},
			{"pump-1", "tele/valve-1/LWT", "", mqtttest.CodeNotAuthorized},
			{"pump-2", "tele/valve-2/SENSOR", "{}", 0},
			{"pump-2", "tele/valve-2/LWT", "Online", mqtttest.CodeNotAuthorized},
			{"pump-2", "tele/pump-1/LWT", "Offline", mqtttest.CodeNotAuthorized},
			{"viewer", "tele/viewer/LWT", "Online", mqtttest.CodeNotAuthorized},
			{"hub-1", "tele/valve-9/LWT", "Online", mqtttest.CodeNotAuthorized},
			{"hub-1", "v1/gateway/connect", `{"device":"boiler"}`, mqtttest.CodeNotAuthorized},
			{"hub-1", "v1/gateway/connect", `{"device":"valve-3"}`, 0},
			{"hub-1", "tele/valve-1/LWT", "Online", 0},
		} {
			got := s.LogIn(tt.user).Publish(mqtttest.Message{Topic: tt.topic, Payload: tt.payload, QoS: 1})
			mqtttest.Equal(t, fmt.Sprint(tt), got, tt.want)
		}
		s.Listener(1).ExpectRefused(mqtttest.As("pump-2").WithWill("tele/pump-1/LWT", "Offline"), mqtttest.CodeNotAuthorized)
		s.Listener(1).ConnectWith(mqtttest.AsClient("root", "console").WithWill("tele/boiler/LWT", "Offline"))
		s.ExpectDevices(s.Live, "pump-1", "pump-2", "hub-1", "valve-1", "valve-3")
	})
}

func TestWillIsCheckedAtConnect(t *testing.T) {
	sitetest.EachVersion(t, func(t *testing.T, v mqtttest.Version) {
		s := sitetest.Start(t, sitetest.WithLogins)
		viewer, o := s.LogIn("viewer"), mqtttest.As("pump-1")
		viewer.SubscribeTo("devices/+/gone")
		o.Version, o.Will = v, &mqtttest.Will{Topic: "devices/pump-1/gone", QoS: 1}
		c := s.Listener(1).ConnectWith(o)
		for _, topic := range []string{"devices/pump-2/gone", "devices/pump-2/unbind", "presence/pump-1"} {
			o.Will = &mqtttest.Will{Topic: topic}
			s.Listener(1).ExpectRefused(o, v.Code(mqtttest.CodeNotAuthorized, code3NotAuthorized))
		}
		s.ExpectRefusals("not_authorized", 3)
		c.ExpectAlive()
		c.Reset()
		s.ExpectTopics(viewer, "devices/pump-1/gone")
	})
}

func TestWildcardsBringOnlyWhatMayBeRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithLogins, sitetest.WithACL("user hub-1\ntopic read plant/#\ntopic deny plant/payroll\ntopic deny presence/valve-9\n"))
		root := s.LogIn("root")
		topics := []string{"alarms", "devices/pump-1/set", "devices/valve-1/set", "plant/news", "plant/payroll"}
		for _, topic := range topics {
			root.Retain(topic, "x")
		}
		for _, id := range []string{"pump-1", "valve-1", "valve-9"} {
			root.Bind(id, "")
		}
		synctest.Wait()

		w := s.Listener(1).WatchWith(mqtttest.As("hub-1"), mqtttest.Subscription{Filter: "#", QoS: 1})
		synctest.Wait()
		root.Say(topics...)
		s.ExpectTopics(w.Client, "devices/valve-1/set", "plant/news", "devices/valve-1/set", "plant/news")

		root.Unbind("pump-1")
		root.Unbind("valve-9")
		root.Bind("valve-2", "")
		w.Await("valve-2", online(""))
		s.ExpectDevices(w, "hub-1", "valve-1", "valve-2")
	})
}

func TestSharedSubscriptionSkipsMembersThatMayNotRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithLogins)
		viewer, device, root := s.LogIn("viewer"), s.LogIn("pump-1"), s.LogIn("root")
		viewer.SubscribeTo("$share/g/devices/+/set")
		device.SubscribeTo("$share/g/devices/+/set")
		for range 20 {
			root.Say("devices/pump-2/set")
			mqtttest.Equal(t, "topic", viewer.Next().Topic, "devices/pump-2/set")
		}
	})
}

func TestMessageFromOutsideMayNotSpeakForADevice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithPresets)
		subscriber := s.Subscriber("#")
		for topic, refused := range map[string]bool{"devices/pump/bind": true, "devices/pump/unbind": true, sitetest.PlugLWT: true, "devices/pump/set": false} {
			mqtttest.Equal(t, topic+" is refused", s.Server.Deliver(&broker.Message{Topic: topic, Payload: []byte("x"), QoS: 1}) != nil, refused)
		}
		s.ExpectTopics(subscriber, "devices/pump/set")
	})
}

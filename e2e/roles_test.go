package e2e

import (
	"strings"
	"testing"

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
	t.Parallel()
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
		run(t, name, func(t *testing.T) {
			s := guarded(t)
			if tt.acl != "" {
				withACL(t, tt.acl)(&s.cfg)
				s.reload()
			}
			c := s.logIn(tt.user)
			c.say(strings.Fields(tt.publishes)...)
			for topic := range strings.FieldsSeq(tt.cannotPublish) {
				c.expectMayNotPublish(topic)
			}
			for filter := range strings.FieldsSeq(tt.reads) {
				equal(t, "SUBACK for "+filter, c.subscribeTo(filter), 1)
			}
			for filter := range strings.FieldsSeq(tt.cannotRead) {
				equal(t, "SUBACK for "+filter, c.subscribeTo(filter), codeNotAuthorized)
			}
			s.expectRefusals("not_authorized", uint64(len(strings.Fields(tt.cannotPublish+" "+tt.cannotRead))))
		})
	}
}

func TestUnauthorizedMessageGoesNowhere(t *testing.T) {
	t.Parallel()
	eachVersion(t, func(t *testing.T, v mqtttest.Version) {
		s := guarded(t)
		viewer, o := s.logIn("viewer"), as("pump-1")
		viewer.subscribeTo("devices/#")
		o.Version = v
		c := s.door(1).connectWith(o)
		for qos := range byte(3) {
			for _, topic := range []string{"devices/pump-2/bind", "devices/pump-2/set"} {
				code := c.Publish(mqtttest.Message{Topic: topic, Payload: "x", QoS: qos, Retain: true})
				if qos > 0 {
					equal(t, "answer", code, refusal(v, codeNotAuthorized))
				}
			}
		}
		equal(t, "SUBACK", c.subscribeTo("devices/pump-2/#"), connackCode(v, codeNotAuthorized, 0x80))
		viewer.subscribeTo("devices/pump-2/#") // would bring what was retained
		c.say("devices/pump-1/end")
		viewer.expectTopics("devices/pump-1/end")
		s.expectRefusals("not_authorized", 7)
		s.expectDevices(s.live, "pump-1")
	})
}

func TestAnonymousClientsAreConfinedByAnACL(t *testing.T) {
	t.Parallel()
	s := guarded(t, withACL(t, "topic lobby/#\n"))
	c := s.connect("guest")
	c.say("lobby/hello", "devices/guest/x")
	c.expectMayNotPublish("devices/pump-1/bind")
	equal(t, "SUBACK", c.subscribeTo("plant/#"), codeNotAuthorized)
}

func TestClientIDs(t *testing.T) {
	t.Parallel()
	s := guarded(t)
	s.logIn("hub-1").bind("valve-1", "")
	refused := []mqtttest.Options{
		asClient("pump-1", "pump-2"),
		asClient("pump-1", "mosq-1"),
		asClient("hub-2", "valve-2"),
		asClient("viewer", "pump-2"), // in the password file
		asClient("root", "hub-9"),    // among a hub's clients
		asClient("root", "valve-1"),  // has a record
		{ID: "pump-2"},
		{ID: "hub-9"},
	}
	for _, o := range refused {
		s.expectRefused(o, codeNotAuthorized)
	}
	s.expectRefusals("not_authorized", uint64(len(refused)))
	for _, o := range []mqtttest.Options{
		as("pump-1"), asClient("pump-2", ""), asClient("hub-2", "hub-spare"), asClient("viewer", "screen"), as("root"),
	} {
		s.connectWith(o)
	}
	s.expectDevices(s.live, "hub-1", "hub-spare", "pump-1", "valve-1")
}

func TestWillIsCheckedAtConnect(t *testing.T) {
	t.Parallel()
	eachVersion(t, func(t *testing.T, v mqtttest.Version) {
		s := guarded(t)
		viewer, o := s.logIn("viewer"), as("pump-1")
		viewer.subscribeTo("devices/+/gone")
		o.Version, o.Will = v, &mqtttest.Will{Topic: "devices/pump-1/gone", QoS: 1}
		c := s.door(1).connectWith(o)
		for _, topic := range []string{"devices/pump-2/gone", "devices/pump-2/unbind", "presence/pump-1"} {
			o.Will = &mqtttest.Will{Topic: topic}
			s.door(1).expectRefused(o, connackCode(v, codeNotAuthorized, code3NotAuthorized))
		}
		s.expectRefusals("not_authorized", 3)
		c.expectAlive()
		c.Reset()
		viewer.expectTopics("devices/pump-1/gone")
	})
}

func TestWildcardsBringOnlyWhatMayBeRead(t *testing.T) {
	t.Parallel()
	s := guarded(t, withACL(t, "user hub-1\ntopic read plant/#\ntopic deny plant/payroll\ntopic deny presence/valve-9\n"))
	root := s.logIn("root")
	topics := []string{"alarms", "devices/pump-1/set", "devices/valve-1/set", "plant/news", "plant/payroll"}
	for _, topic := range topics {
		root.publish(mqtttest.Message{Topic: topic, Payload: "x", QoS: 1, Retain: true})
	}
	for _, id := range []string{"pump-1", "valve-1", "valve-9"} {
		root.bind(id, "")
	}
	s.settle()

	w := mqtttest.Watch(t, s.door(1).addr, as("hub-1"), mqtttest.Subscription{Filter: "#", QoS: 1})
	root.say(topics...)
	root.say("plant/end")
	client{w.Client, t}.expectTopics("plant/end", "devices/valve-1/set", "plant/news", "devices/valve-1/set", "plant/news")

	root.unbind("pump-1")
	root.unbind("valve-9")
	s.settle()
	root.bind("valve-2", "")
	w.Await("valve-2", online(""))
	equal(t, "records", strings.Join(w.Devices(), " "), "hub-1 valve-1 valve-2")
}

func TestSharedSubscriptionSkipsMembersThatMayNotRead(t *testing.T) {
	t.Parallel()
	s := guarded(t)
	viewer, device, root := s.logIn("viewer"), s.logIn("pump-1"), s.logIn("root")
	viewer.subscribeTo("$share/g/devices/+/set")
	device.subscribeTo("$share/g/devices/+/set")
	for range 20 {
		root.say("devices/pump-2/set")
		equal(t, "topic", viewer.Next().Topic, "devices/pump-2/set")
	}
}

func TestNobodyTakesOverAnotherUsersConnection(t *testing.T) {
	t.Parallel()
	s := guarded(t)
	hub, screen := s.logIn("hub-1"), s.connectWith(asClient("viewer", "screen"))
	s.expect("hub-1", online(""))
	for _, o := range []mqtttest.Options{asClient("hub-2", "hub-1"), asClient("root", "screen"), {ID: "screen"}} {
		s.expectRefused(o, codeNotAuthorized)
	}
	s.expectRefusals("not_authorized", 3)
	hub.expectAlive()
	screen.expectAlive()

	s.logIn("hub-1")
	hub.WaitClosed()
	s.expectNothing("hub-1")

	// An anonymous client gives way, or it could lock a user out.
	squatter := s.connect("mosq-1")
	s.connectWith(asClient("viewer", "mosq-1"))
	squatter.WaitClosed()
}

// leaveSession stores a session of o's that is owed a message on topic.
func (s *site) leaveSession(o mqtttest.Options, topic string) {
	s.t.Helper()
	c := s.connectWith(resuming(o))
	c.subscribeTo(topic)
	c.Disconnect()
	root := s.connectWith(asClient("root", ""))
	root.say(topic)
	root.Disconnect()
}

func TestNobodyInheritsAnotherUsersSession(t *testing.T) {
	t.Parallel()
	s := guarded(t)
	s.leaveSession(asClient("viewer", "screen"), "alarms")
	c, err := mqtttest.Dial(t, s.addr, resuming(asClient("auditor", "screen")))
	if err == nil {
		equal(t, "Session Present", c.Connack.SessionPresent, false)
		auditor := client{c, t}
		auditor.subscribeTo("end")
		s.logIn("root").say("alarms", "end")
		auditor.expectTopics("end")
	}

	s.leaveSession(asClient("viewer", "wall"), "alarms")
	equal(t, "what its own user is owed", s.connectWith(resuming(asClient("viewer", "wall"))).Next().Topic, "alarms")
}

func TestAnonymousClientCannotEndAUsersSession(t *testing.T) {
	t.Parallel()
	s := guarded(t)
	s.leaveSession(asClient("viewer", "screen"), "alarms")
	s.expectRefused(mqtttest.Options{ID: "screen"}, codeNotAuthorized)
	s.expectRefused(asClient("auditor", "screen"), codeNotAuthorized)
	equal(t, "Session Present", s.connectWith(resuming(asClient("viewer", "screen"))).Connack.SessionPresent, true)
}

func TestDeviceMayPublishOnlyUnderItsID(t *testing.T) {
	t.Parallel()
	guarded(t).logIn("pump-1").expectMayNotPublish("devices/pump-1")
}

package sitetest

import (
	"slices"
	"strings"
	"testing/synctest"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/mqtttest"
)

// Received returns the messages that a client has been sent by now, and has not yet read.
func Received(c *mqtttest.Client) []mqtttest.Message {
	synctest.Wait()
	return c.Drain()
}

// Expect checks that a device's next record has come by now, that it is in the wanted
// state, and that a new subscriber is given the same one.
func (s *Site) Expect(id string, want mqtttest.State) mqtttest.Record {
	s.T.Helper()
	synctest.Wait()
	if len(s.Live.Unread(id)) == 0 {
		s.T.Fatalf("device %q got no record, want %+v", id, want)
	}
	r := s.Live.Expect(id, want)
	if late := s.RetainedRecord(id); late.Message.Payload != r.Message.Payload {
		s.T.Fatalf("a late subscriber got\n\t%s\nbut a live one\n\t%s", late, r)
	}
	return r
}

// ExpectNothing checks that the devices have no record past those expected so far.
func (s *Site) ExpectNothing(ids ...string) {
	s.T.Helper()
	synctest.Wait()
	s.Live.ExpectNothing(ids...)
}

// ExpectDevices checks which devices a watcher has been told of.
func (s *Site) ExpectDevices(w *mqtttest.Watcher, want ...string) {
	s.T.Helper()
	synctest.Wait()
	w.ExpectDevices(want...)
}

// Record returns the record that a new subscriber is given once all events so far
// have been evaluated.
func (s *Site) Record(id string) mqtttest.Record {
	s.T.Helper()
	synctest.Wait()
	return s.RetainedRecord(id)
}

// Subscriber returns a tool that has subscribed to a filter and been sent what is retained there. A replay
// leaves out a message that is replaced before its turn, so a test must not publish any sooner.
func (s *Site) Subscriber(filter string) *mqtttest.Client {
	s.T.Helper()
	c := s.Endpoint.Subscriber(filter)
	synctest.Wait()
	return c
}

// Retained returns the messages that a new subscriber to a filter is given.
func (s *Site) Retained(filter string) []mqtttest.Message {
	s.T.Helper()
	synctest.Wait()
	c := s.Subscriber(filter)
	defer c.Disconnect()
	return Received(c)
}

// ExpectRetained checks the payloads that are retained under a filter, joined by spaces.
func (s *Site) ExpectRetained(filter, want string) {
	s.T.Helper()
	mqtttest.Equal(s.T, "retained on "+filter, mqtttest.Payloads(s.Retained(filter)), want)
}

// ExpectRefusals checks how many refusals of a kind there have been since the last start.
func (s *Site) ExpectRefusals(kind broker.Refusal, want uint64) {
	s.T.Helper()
	synctest.Wait()
	mqtttest.Equal(s.T, "refusals for "+string(kind), s.Server.Broker().Stats().Refusals[kind], want)
}

// Forget forgets a device that is not bound, and checks that its next record is the deletion.
func (s *Site) Forget(id string) {
	s.T.Helper()
	s.must(s.Engine.Forget(id))
	s.Live.Expect(id, mqtttest.State{Deleted: true})
}

// Await consumes a device's records up to the first in the wanted state, which must
// have come by now.
func (s *Site) Await(id string, want mqtttest.State) mqtttest.Record {
	s.T.Helper()
	synctest.Wait()
	unread := s.Live.Unread(id)
	if !slices.ContainsFunc(unread, func(r mqtttest.Record) bool { return r.State() == want }) {
		s.T.Fatalf("device %q got %s, want %+v among them", id, unread, want)
	}
	return s.Live.Await(id, want)
}

// ExpectPayloads checks what a client has been sent and has not yet read, as the
// payloads joined by spaces.
func (s *Site) ExpectPayloads(c *mqtttest.Client, want string) {
	s.T.Helper()
	mqtttest.Equal(s.T, "a subscriber's messages", mqtttest.Payloads(Received(c)), want)
}

// ExpectTopics checks the topics of what a client has been sent and has not yet read.
func (s *Site) ExpectTopics(c *mqtttest.Client, want ...string) {
	s.T.Helper()
	mqtttest.Equal(s.T, "a subscriber's topics", mqtttest.Topics(Received(c)), strings.Join(want, " "))
}

package e2e

import (
	"testing"

	"example.com/rollcall/internal/mqtttest"
)

// The broker's own tests cover every way to forge a message of its Feed. This one shows
// that the Feed is presence/.
func TestClientCannotForgeARecord(t *testing.T) {
	t.Parallel()
	const forgery = `{"device":"pump","isReporting":false,"isBound":false,"reason":"unbound","seq":999999}`
	s := start(t)
	c := s.Connect(pump)
	s.expect(pump, online(""))

	mqtttest.Equal(t, "answer to PUBLISH", c.Publish(retainedOn("presence/pump", forgery)), mqtttest.CodeNotAuthorized)
	for _, id := range []string{pump, "newcomer"} {
		s.ExpectRefused(mqtttest.Options{ID: id, Will: &mqtttest.Will{Topic: "presence/pump", Payload: forgery}}, mqtttest.CodeNotAuthorized)
	}

	// A refused connection is no device, and takes none over.
	s.expectNothing(pump, "newcomer")
	c.ExpectAlive()
}

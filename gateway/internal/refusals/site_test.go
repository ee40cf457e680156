package refusals_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/refusals"
	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/testcert"
	"example.com/rollcall/internal/transport"
)

var all = refusals.View{Sees: func(string) bool { return true }}

// expectLatest compares what, cause, client, user and topic, joined by bars.
func expectLatest(t *testing.T, table *refusals.Table, want string) report.Refused {
	t.Helper()
	synctest.Wait()
	list := table.List(all)
	if len(list) == 0 {
		t.Fatalf("no refusal, want %s", want)
	}
	r := list[0]
	if got := strings.Join([]string{r.What, r.Cause, r.Client, r.User, r.Topic}, "|"); got != want {
		t.Errorf("got %s, want %s: %s", got, want, r.Why)
	}
	return r
}

func TestNoUserIsNamedWhomNothingVouchesFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithLogins)
		table, o := s.Server.Refusals(), mqtttest.As("pump-1")
		o.Password = []byte("hunter2")
		s.Listener(1).ExpectRefused(o, 0x86)
		expectLatest(t, table, "connection|wrong_password|pump-1|pump-1|")
		o.User = "hunter2"
		s.Listener(1).ExpectRefused(o, 0x86)
		expectLatest(t, table, "connection|unknown_user|pump-1||")
		if text := fmt.Sprint(table.List(all)); strings.Contains(text, "hunter2") {
			t.Errorf("the password is in %s", text)
		}
		s.LogIn("pump-1")
		if r := table.KeepingOut("pump-1", all); r != nil {
			t.Errorf("it is connected, but kept out by %+v", r)
		}
	})
}

func TestEachKindHasItsCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithLogins, sitetest.WithPresets, func(s *sitetest.Site) { s.Config.Limits.MaxSubscriptions = 1 })
		table, door := s.Server.Refusals(), s.Listener(1)
		door.ExpectRefused(mqtttest.Options{}, 0x87)
		expectLatest(t, table, "connection|no_login|||")
		door.ExpectRefused(mqtttest.Options{ID: "DVES_1"}.WithWill("tele/plug/LWT", "Offline"), 0x87)
		if r := table.KeepingOut("plug", all); r == nil || r.Client != "DVES_1" {
			t.Errorf("the device that the will names is kept out by %+v", r)
		}
		door.ExpectRefused(mqtttest.AsClient("pump-1", "other"), 0x87)
		expectLatest(t, table, "connection|client_id_not_allowed|other|pump-1|")
		door.ExpectRefused(mqtttest.As("pump-1").WithWill("a/b", "gone"), 0x87)
		expectLatest(t, table, "will|acl|pump-1|pump-1|a/b")
		door.ConnectWith(mqtttest.As("viewer").WithWill("a/b", "gone")).Close()
		expectLatest(t, table, "will|will_dropped|viewer|viewer|a/b")

		pump := s.LogIn("pump-1")
		pump.ExpectMayNotPublish("a/b")
		expectLatest(t, table, "publish|acl|pump-1|pump-1|a/b")
		pump.Publish(mqtttest.BindMessage("pump-1", "{"))
		expectLatest(t, table, "publish|bad_payload|pump-1|pump-1|devices/pump-1/bind")
		pump.SubscribeTo("a/#")
		expectLatest(t, table, "subscription|not_authorized|pump-1|pump-1|a/#")
		pump.SubscribeTo("devices/pump-1/a")
		pump.SubscribeTo("devices/pump-1/b")
		expectLatest(t, table, "subscription|max_subscriptions|pump-1|pump-1|devices/pump-1/b")
		_ = pump.Write([]byte{0x20, 0}) // Only a server may send a CONNACK.
		expectLatest(t, table, "closed|protocol_error|pump-1|pump-1|")

		if err := s.Engine.Block("pump-2", true); err != nil {
			t.Fatal(err)
		}
		door.ExpectRefused(mqtttest.As("pump-2"), 0x87)
		expectLatest(t, table, "connection|blocked|pump-2|pump-2|")

		s.LogIn("hub-1")
		s.Config.Auth.Users[0].Clients = []string{"hub-2"}
		s.Reload()
		expectLatest(t, table, "closed|client_id_not_allowed|hub-1|hub-1|")
	})
}

func TestEachCountedKindHasAdviceOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t)
		var status report.Status
		s.Server.FillStatus(&status)
		for _, counted := range status.Broker.Refusals {
			s.Server.Refusals().Record(broker.Refused{Kind: broker.Refusal(counted.Kind), Err: io.EOF, Address: new(net.TCPAddr)})
			// A session that expires is counted, but no client is there to be refused.
			if r := s.Server.Refusals().List(all)[0]; r.Fix == "Raise "+counted.Kind+"." && counted.Kind != "session_expiry" {
				t.Errorf("%s has no advice", counted.Kind)
			}
		}
	})
}

func TestFailedTLSHandshakesAreToldApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca, other := testcert.NewCA(t), testcert.NewCA(t)
		server, valid, foreign := ca.Server(), ca.Client("pump-1"), other.Client("pump-1")
		certs, err := transport.LoadCerts(transport.TLSConfig{CertFile: server.CertFile, KeyFile: server.KeyFile, ClientCAFile: ca.File})
		if err != nil {
			t.Fatal(err)
		}
		s, l := sitetest.Start(t), mqtttest.NewListener()
		s.Server.Broker().Serve(transport.TLS(l, func() *transport.Certs { return certs }))
		try := func(cfg *tls.Config, cause string) report.Refused {
			t.Helper()
			conn, err := l.Dial("")
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			if cfg == nil {
				_, _ = conn.Write([]byte("\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00"))
			} else {
				_, _ = tls.Client(conn, cfg).Read(make([]byte, 1))
			}
			return expectLatest(t, s.Server.Refusals(), "handshake|"+cause+"|||")
		}
		try(nil, "plain_on_tls")
		try(ca.ClientConfig(), "no_certificate")
		try(ca.ClientConfig(foreign), "untrusted_certificate")
		try(other.ClientConfig(valid), "rejected_by_client")

		late, before := ca.ClientConfig(valid), time.Now()
		late.Time = func() time.Time { return before }
		time.Sleep(48 * time.Hour)
		if r := try(late, "expired_certificate"); !strings.Contains(r.Why, "CN=pump-1") {
			t.Errorf("%q does not name the certificate", r.Why)
		}
	})
}

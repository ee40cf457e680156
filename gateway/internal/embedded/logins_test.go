package embedded_test

import (
	"testing"
	"testing/synctest"

	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/testcert"
)

// These are the codes of an MQTT 3 CONNACK.
const (
	code3BadLogin      = 4
	code3NotAuthorized = 5
)

var (
	online  = mqtttest.Online
	offline = mqtttest.Offline
)

func TestLoginNeedsTheRightPassword(t *testing.T) {
	sitetest.EachVersion(t, func(t *testing.T, v mqtttest.Version) {
		s := sitetest.Start(t, sitetest.WithLogins)
		for _, o := range []mqtttest.Options{
			{User: "pump-1", Password: []byte(mqtttest.PasswordOf("pump-2"))},
			{User: "pump-1", Password: []byte{}},
			{User: "pump-1"},
			{User: "nobody", Password: []byte(mqtttest.PasswordOf("pump-1"))},
		} {
			o.ID, o.Version = "pump-1", v
			// Where anonymous clients may come in, a wrong login is still wrong.
			for i := range 2 {
				s.Listener(i).ExpectRefused(o, v.Code(mqtttest.CodeBadLogin, code3BadLogin))
			}
		}
		s.ExpectRefusals("bad_login", 8)
		s.Listener(1).ExpectRefused(mqtttest.Options{ID: "guest", Version: v}, v.Code(mqtttest.CodeNotAuthorized, code3NotAuthorized))
		s.ExpectRefusals("not_authorized", 1)
		s.ExpectDevices(s.Live)

		o := mqtttest.As("pump-1")
		o.Version = v
		s.Listener(1).ConnectWith(o)
		s.Expect("pump-1", online(""))
		s.ConnectWith(mqtttest.Options{ID: "guest", Version: v})
		s.Expect("guest", online(""))
	})
}

func TestUserNameProvesNothingWithoutAPasswordFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithACL("user root\ntopic #\n"), func(s *sitetest.Site) {
			// Roles need a way to log in, which here is a certificate on another listener.
			ca := testcert.NewCA(t)
			pair := ca.Server()
			s.Config.Listeners = append(s.Config.Listeners, config.Listener{
				Address: "127.0.0.1:0", Type: "tls", CertFile: pair.CertFile, KeyFile: pair.KeyFile, ClientCAFile: ca.File,
			})
			s.Config.Auth.Users = []config.User{{Match: "root", Role: "admin"}}
		})
		s.ConnectWith(mqtttest.AsClient("root", "")).ExpectMayNotPublish("plant/stop")
	})
}

func TestNobodyTakesADevicesClientID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithLogins)
		s.LogIn("hub-1").Bind("valve-1", "")
		refused := []mqtttest.Options{
			mqtttest.AsClient("pump-1", "pump-2"),
			mqtttest.AsClient("pump-1", "mosq-1"),
			mqtttest.AsClient("hub-2", "valve-2"),
			mqtttest.AsClient("viewer", "pump-2"), // This id is a user's in the password file.
			mqtttest.AsClient("root", "hub-9"),    // This one is among a hub's clients.
			mqtttest.AsClient("root", "valve-1"),  // This one has a record.
			{ID: "pump-2"},
			{ID: "hub-9"},
		}
		for _, o := range refused {
			s.ExpectRefused(o, mqtttest.CodeNotAuthorized)
		}
		s.ExpectRefusals("not_authorized", uint64(len(refused)))
		for _, o := range []mqtttest.Options{
			mqtttest.As("pump-1"), mqtttest.AsClient("pump-2", ""), mqtttest.AsClient("hub-2", "hub-spare"), mqtttest.AsClient("viewer", "screen"), mqtttest.As("root"),
		} {
			s.ConnectWith(o)
		}
		s.ExpectDevices(s.Live, "hub-1", "hub-spare", "pump-1", "valve-1")
	})
}

package config

import (
	"reflect"
	"testing"
)

func TestCloneIsEqualAndSharesNothing(t *testing.T) {
	sample := func() Config {
		c := Default()
		c.Listeners = []Listener{{Origins: []string{"a"}, AllowAnonymous: new(true)}}
		c.Auth.Users = []User{{Devices: []string{"a"}, Clients: []string{}}}
		c.Uplink.URL = URLs{"a"}
		return c
	}
	original := sample()
	clone := Clone(original)
	original.Listeners[0].Origins[0], *original.Listeners[0].AllowAnonymous = "b", false
	original.Auth.Users[0].Devices[0], original.Uplink.URL[0], original.Presence.IgnoreClients[0] = "b", "b", "b"
	if !reflect.DeepEqual(clone, sample()) {
		t.Errorf("the clone is\n%+v\nwant\n%+v", clone, sample())
	}
}

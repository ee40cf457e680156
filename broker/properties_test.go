package broker

import (
	"reflect"
	"strings"
	"testing"
)

func TestOnlyPropertiesThatMQTTAllowsCanBeSet(t *testing.T) {
	var m Message
	want := Properties{
		UTF8: true, ContentType: "text/plain", ResponseTopic: "replies/a", CorrelationData: []byte{0, 0xff},
		User: [][2]string{{"b", "1"}, {"a", ""}, {"b", "2"}},
	}
	if err := m.SetProperties(want); err != nil {
		t.Fatal(err)
	}
	for cause, bad := range map[string]Properties{
		"Response Topic holds a wildcard": {ResponseTopic: "replies/#"},
		"Content Type is not UTF-8":       {ContentType: "\xff"},
		"User Property is not UTF-8":      {User: [][2]string{{"a", "\x00"}}},
		"65536 bytes":                     {CorrelationData: make([]byte, 1<<16)},
	} {
		if err := m.SetProperties(bad); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want an error that says %q", err, cause)
		}
	}
	if got := m.Properties(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

package wire

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

func TestRecordOnTheWire(t *testing.T) {
	at := time.Date(2026, 12, 25, 11, 0, 0, 7_900_000, time.FixedZone("CET", 3600))
	short := Record{Device: "a\"\n", Reason: HubLost, Seq: 1, Since: at, Time: at.Add(time.Second / 2)}
	full := Record{"pump-1", true, true, Bound, 42, at, at, "hub-3", `{"fw":"1.2"}`, true, Origin{"pi", "plant"}, Listing{Listed: true, Name: "Feed", Labels: "line\x00north\x00", Parent: "router", Retired: true, Blocked: false}}
	for want, r := range map[string]Record{
		`{"device":"a\"\n","isReporting":false,"isBound":false,"reason":"hub_lost","seq":1,` +
			`"since":"2026-12-25T10:00:00.007Z","time":"2026-12-25T10:00:00.507Z"}`: short,
		`{"device":"pump-1","isReporting":true,"isBound":true,"reason":"bound","seq":42,` +
			`"since":"2026-12-25T10:00:00.007Z","time":"2026-12-25T10:00:00.007Z",` +
			`"via":"hub-3","attributes":{"fw":"1.2"},"flapping":true,"name":"Feed","labels":{"line":"north"},"retired":true}`: full,
	} {
		var back Record
		err := json.Unmarshal([]byte(want), &back)
		if got := string(r.AppendJSON(nil)); got != want || err != nil || string(back.AppendJSON(nil)) != want {
			t.Errorf("got  %s\nwant %s\nread back as %+v, %v", got, want, back, err)
		}
	}
}

func TestParseBind(t *testing.T) {
	for payload, want := range map[string]Bind{
		"": {}, "1": {}, "online": {}, "[1]": {}, `{"other":1,"TTL":"x"}`: {}, `{"ttl":null,"attributes":null}`: {},
		`{"ttl":60.0}`:                     {TTL: time.Minute},
		"\ufeff {\"ttl\":31536000}\r\n":    {TTL: MaxTTL},
		`{"attributes":{ }}`:               {SetAttributes: true},
		`{"attributes": {"fw": "1 <2>" }}`: {Attributes: `{"fw":"1 <2>"}`, SetAttributes: true},
	} {
		if got, err := ParseBind([]byte(payload)); got != want || err != nil {
			t.Errorf("ParseBind(%q) = %+v, %v; want %+v", payload, got, err, want)
		}
	}
	for payload, want := range map[string]string{
		`{"ttl":`: "JSON", `{}x`: "JSON",
		`{"ttl":0}`: "ttl", `{"ttl":1.5}`: "ttl", `{"ttl":"60"}`: "ttl", `{"ttl":31536001}`: "ttl",
		`{"attributes":[]}`: "object", "{\"attributes\":{\"a\":\"\xff\"}}": "UTF-8",
		`{"attributes":{"a":"` + strings.Repeat("x", MaxAttributes-7) + `"}}`: "4097 bytes",
	} {
		if _, err := ParseBind([]byte(payload)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseBind(%.40q): %v; want an error about %s", payload, err, want)
		}
	}
}

func TestAnyOtherPercentIsItself(t *testing.T) {
	if got := Unescape("a%2Fb%2B%23%252F%20%2f100%"); got != "a/b+#%2F%20%2f100%" {
		t.Errorf("got %q", got)
	}
}

func FuzzParseBind(f *testing.F) {
	f.Add([]byte(`{"ttl":60,"attributes":{"fw":"1.2"}}`))
	f.Fuzz(func(t *testing.T, payload []byte) {
		b, err := ParseBind(payload)
		record := Record{Attributes: b.Attributes}.AppendJSON(nil)
		if err == nil && (b.TTL < 0 || b.TTL > MaxTTL || len(b.Attributes) > MaxAttributes || !json.Valid(record)) {
			t.Errorf("accepted %+v", b)
		}
	})
}

func FuzzID(f *testing.F) {
	f.Add("a/b+c#d%2F\"")
	f.Fuzz(func(t *testing.T, id string) {
		if CheckID(id) != nil {
			return
		}
		var r Record
		err := json.Unmarshal(Record{Device: id}.AppendJSON(nil), &r)
		topic := PresenceTopic(id)
		if back, ok := PresenceID(topic); !ok || back != id || strings.ContainsAny(topic, "+#") || err != nil || r.Device != id {
			t.Errorf("%q has topic %q, and came back as %q and %q (%v)", id, topic, back, r.Device, err)
		}
	})
}

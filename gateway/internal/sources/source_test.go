package sources

import (
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
)

func TestCheck(t *testing.T) {
	const (
		words = "online=['up']\noffline=['down']\n"
		valid = words + "topic='a/<id>'\n"
	)
	for text, want := range map[string]string{
		valid + "heard=['devices/<id>/#']\nignore=['a/+/set']\nasleep=['zz']": "",
		words + "topic='<id>/status'":                                         "",
		words + "topic='a/<id>/bind'":                                         "",
		words + "topic='a'\nid='hub'":                                         "",
		"online_topic='a'\nid_field='name'\ntakes_children=true":              "",

		"":                                    "topic must be set",
		words + "topic='a/b'":                 "topic must hold <id> once",
		words + "topic='<id>/<id>'":           "topic must hold <id> once",
		words + "topic='<site>/<id>'":         "topic must use +",
		words + "topic='a/x-<id>'":            "topic must give each placeholder",
		words + "topic='<id>/#'":              "topic must do without #",
		words + "topic='presence/<id>'":       "topic must stay clear",
		words + "topic='devices/<id>/bind'":   "topic must stay clear",
		words + "topic='<id...>/unbind'":      "topic must stay clear",
		valid + "heard=['#/<id>']":            "heard must have # only",
		valid + "heard=['']":                  "heard must hold <id> once",
		valid + "ignore=['<a...>/<b...>']":    "ignore must have at most one",
		valid + "online_topic='b/<id>'":       "topic cannot be set together",
		valid + "asleep=['up']":               `asleep lists "up"`,
		valid + "asleep=['']":                 "asleep cannot list",
		valid + "field='s'\nasleep=['{}']":    "asleep must list values",
		valid + "id='<id>-<id>'":              "id must hold <id> once",
		valid + "id='<id...>'":                "id must write a placeholder",
		valid + "id='<a><b><c><d><id>'":       "id can hold 4",
		valid + "id='x'\nid_field='y'":        "id cannot be set together",
		"topic='<id>'\nonline=['up']":         "offline must list at least one",
		"online_topic='<id>'\nonline=['up']":  "online needs topic",
		"online_topic='<id>'\nfield='s'":      "field needs topic",
		"online_topic='a'\noffline_topic='a'": "offline_topic must differ",
	} {
		var s Source
		if meta, err := toml.Decode(text, &s); err != nil || len(meta.Undecoded()) > 0 {
			t.Fatalf("%q: %v, unknown keys %v", text, err, meta.Undecoded())
		}
		var got string
		s.check(func(key, problem string) { got += key + " " + problem + "\n" })
		_, err := New(nil, []Source{s})
		if !strings.HasPrefix(got, want) || (got == "") != (want == "") || (err == nil) != (want == "") {
			t.Errorf("%q: got %q and %v, want %q", text, got, err, want)
		}
	}
}

func TestUnknownPresetListsTheKnown(t *testing.T) {
	if _, err := New([]string{"tasmotta"}, nil); err == nil || !strings.Contains(err.Error(), "tasmota") {
		t.Error(err)
	}
}

package config

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const linked = "[uplink]\nurl = 'mqtts://centre'\nsite = 'plant'\n"

func TestUplinkURLIsTextOrAList(t *testing.T) {
	for value, want := range map[string]URLs{`"mqtt://a"`: {"mqtt://a"}, `["ws://a/mqtt", "mqtts://b:1"]`: {"ws://a/mqtt", "mqtts://b:1"}, `[]`: nil} {
		cfg, err := Load(writeConfigFile(t, "[uplink]\nsite = 'plant'\nurl = "+value))
		if err != nil || !slices.Equal(cfg.Uplink.URL, want) {
			t.Errorf("%s: got %q, %v", value, cfg.Uplink.URL, err)
		}
	}
}

func TestUplinkMistakesNameTheKeyButNoSecret(t *testing.T) {
	const named = "[uplink]\nsite = 'plant'\n"
	for _, tt := range []struct{ content, want string }{
		{named + "url = 1", `"uplink.url" must be a list`},
		{named + "url = [1]", `"uplink.url" (entry 1) must be text`},
		{named + "url = 'centre:1883'", `"uplink.url" must start with mqtt://`},
		{named + "url = 'mqtt://u:271828@a b'", `"uplink.url" must start with mqtt://`},
		{named + "url = 'mqtt://u:271828@a'", `"uplink.url" must not hold a login`},
		{named + "url = 'mqtt://a:88830'", `"uplink.url" must have a port from 1 to 65535`},
		{named + "url = 'mqtt://a:0'", `"uplink.url" must have a port from 1 to 65535`},
		{named + "url = 'mqtt://a'\nca_file = 'ca'", `"uplink.url" must be mqtts:// or wss://`},
		{"uplink.url = 'mqtt://a'", `"uplink.site" must be 1 to 64`},
		{"uplink = {url = 'mqtt://a', site = 'a/b'}", `"uplink.site" must be 1 to 64`},
		{linked + "protocol = '3'", `"uplink.protocol" must be "5" or "3.1.1"`},
		{linked + "password = 271828", `"uplink.password" must be text`},
		{linked + "password = '271828'", `"uplink.username" must be given`},
		{linked + "username = 'u'\npassword = '271828'\npassword_file = 'p'", `"uplink.password" and "uplink.password_file" exclude`},
		{linked + "key_file = 'k'", `"uplink.cert_file" and "uplink.key_file" go together`},
		{linked + "forward = ['a/#/b']", `"uplink.forward" is not valid`},
		{linked + "forward = ['presence/#']", `"uplink.forward" has "presence/#", but`},
		{linked + "receive = ['$SYS/#']", `"uplink.receive" has "$SYS/#", but`},
		{linked + "receive = ['a/+', '+/b']", `"uplink.receive" has "a/+" and "+/b", which overlap`},
		{linked + "max_spool_bytes = 0", `"uplink.max_spool_bytes" must be at least 65536`},
	} {
		path := writeConfigFile(t, tt.content)
		_, err := Load(path)
		if err == nil || !strings.HasPrefix(err.Error(), path+": "+tt.want) || strings.Contains(strings.TrimPrefix(err.Error(), path), "271828") {
			t.Errorf("%q:\n got %v\nwant %s", tt.content, err, tt.want)
		}
	}
}

func TestUplinkFilesAreChecked(t *testing.T) {
	for _, keys := range []string{"username = 'u'\npassword_file = 'absent'", "ca_file = 'absent'", "cert_file = 'absent'\nkey_file = 'absent'"} {
		path := writeConfigFile(t, linked+keys)
		cfg, err := Load(path)
		if err != nil {
			t.Fatal(err)
		}
		if err := cfg.CheckFiles(); err == nil || !strings.Contains(err.Error(), filepath.Join(filepath.Dir(path), "absent")) {
			t.Errorf("%q: got %v", keys, err)
		}
	}
}

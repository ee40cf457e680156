package mosquittoconf

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
)

// fataler is what testing.T and rapid.T have in common.
type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

// load imports a mosquitto.conf in the current folder, and loads the result as the gateway does.
func load(t fataler, conf string) (gateway.Config, []Note) {
	t.Helper()
	if err := os.WriteFile("mosquitto.conf", []byte(conf), 0o600); err != nil {
		t.Fatalf("%v", err)
	}
	toml, notes, err := Import("mosquitto.conf")
	if err == nil {
		err = os.WriteFile("gateway.toml", []byte(toml), 0o600)
	}
	if err != nil {
		t.Fatalf("import\n%s\n%v", conf, err)
	}
	cfg, err := gateway.LoadConfig("gateway.toml")
	if err != nil {
		t.Fatalf("load\n%s\n%v", toml, err)
	}
	if strings.Contains(toml, "secret") {
		t.Fatalf("a password is in\n%s", toml)
	}
	return cfg, notes
}

// access sums up who may connect where.
func access(cfg gateway.Config) string {
	var words []string
	for _, l := range cfg.Listeners {
		words = append(words, l.Type+"://"+l.Address)
		if *l.AllowAnonymous {
			words = append(words, "anonymous")
		}
		if l.ClientCAFile != "" {
			words = append(words, "ca="+filepath.Base(l.ClientCAFile))
		}
	}
	if cfg.Auth.PasswordFile == os.DevNull && slices.Equal(words, []string{"tcp://127.0.0.1:1883"}) {
		return "nobody"
	}
	for _, file := range []string{cfg.Auth.PasswordFile, cfg.Auth.ACLFile} {
		if file != "" {
			words = append(words, filepath.Base(file))
		}
	}
	if cfg.HTTP.Address == "" {
		words = append(words, "no-http")
	}
	return strings.Join(words, " ")
}

// noted lists the notes that are about a line.
func noted(notes []Note) string {
	var lines []string
	for _, n := range notes {
		if n.Line > 0 {
			lines = append(lines, fmt.Sprint(n.Line, ":", n.Setting))
		}
	}
	return strings.Join(lines, " ")
}

func TestAccessIsKeptOrClosedAndNamed(t *testing.T) {
	t.Chdir(t.TempDir())
	const (
		open   = "listener 1;allow_anonymous true;"
		tls    = "listener 2;certfile c;keyfile k;cafile ca;require_certificate true;"
		second = "listener 1 ::1;allow_anonymous true;listener 2;"
		each   = "per_listener_settings true;listener 1;password_file pw;acl_file acl;listener 2;"
	)
	for _, tt := range []struct{ conf, access, notes string }{
		{"", "tcp://127.0.0.1:1883 anonymous", ""},
		{"acl_file acl;certfile c", "tcp://127.0.0.1:1883 anonymous acl no-http", "2:certfile"},
		{"password_file pw;allow_anonymous false", "tcp://127.0.0.1:1883 pw", ""},
		{"listener 1 # all;password_file pw;acl_file my acl", "tcp://:1 pw my acl", ""},
		{"listener 1 0.0.0.0;listener 1 ::;allow_anonymous 1", "tcp://0.0.0.0:1 anonymous", "1:listener 2:listener"},
		{"listener 2;protocol websockets;port 1;bind_address ::1;password_file pw", "tcp://[::1]:1 ws://:2 pw", "2:protocol"},
		{"listener 1", "nobody", "1:listener"},
		{open + "allow_anonymous false;password_file pw", "tcp://:1 pw", "2:allow_anonymous"},
		{open + "listener 0 /run/m.sock", "tcp://:1 anonymous", "3:listener"},
		{open + "connection up;address h:1;remote_password secret;bridge_insecure true", "tcp://:1 anonymous", "3:connection 4:address 5:remote_password 6:bridge_insecure"},

		{tls + "use_identity_as_username true;allow_anonymous true", "tls://:2 ca=ca no-http", ""},
		{tls + "allow_anonymous true", "tls://:2 ca=ca no-http", ""},
		{tls + "password_file pw", "nobody", "1:listener 5:require_certificate 6:password_file"},
		{tls + "use_identity_as_username true;crlfile crl", "nobody", "1:listener 7:crlfile"},
		{open + "certfile c", "nobody", "1:listener"},

		{open + "plugin dynsec.so;plugin_opt_password secret", "nobody", "1:listener 3:plugin 4:plugin_opt_password"},
		{open + "clientid_prefixes x", "nobody", "1:listener 3:clientid_prefixes"},
		{open + "global_plugin dynsec.so", "nobody", "1:listener 3:global_plugin"},
		{second + "mount_point x/", "tcp://[::1]:1 anonymous", "3:listener 4:mount_point"},
		{second + "bind_interface eth0", "tcp://[::1]:1 anonymous", "3:listener 4:bind_interface"},
		{second + "use_username_as_clientid true", "tcp://[::1]:1 anonymous", "3:listener 4:use_username_as_clientid"},
		{second + "use_username_as_clientid false", "tcp://[::1]:1 anonymous tcp://:2 anonymous", ""},

		{each + "password_file pw;acl_file acl;allow_anonymous true", "tcp://:1 tcp://:2 anonymous pw acl", ""},
		{each + "allow_anonymous true", "tcp://:1 tcp://:2 anonymous pw acl", "5:listener"},
		{each, "tcp://:1 pw acl", "5:listener"},
		{each + "password_file other;acl_file acl", "tcp://:1 pw acl", "5:listener 6:password_file"},
		{each + "password_file pw;acl_file other", "tcp://:1 pw acl", "5:listener 7:acl_file"},
		{each + "allow_anonymous true;plugin p.so", "tcp://:1 pw acl", "5:listener 7:plugin"},
	} {
		cfg, notes := load(t, strings.ReplaceAll(tt.conf, ";", "\n"))
		if access(cfg) != tt.access || noted(notes) != tt.notes || cfg.Auth.Rules != "mosquitto" {
			t.Errorf("%s\n got %q with the notes %q\nwant %q with the notes %q", tt.conf, access(cfg), notes, tt.access, tt.notes)
		}
	}
}

func TestLimitsAreCarriedOver(t *testing.T) {
	t.Chdir(t.TempDir())
	cfg, notes := load(t, `allow_anonymous true
listener 1
max_connections 10 # a remark
max_topic_alias 0
listener 2
max_connections 5
max_packet_size 4096
message_size_limit 100
max_keepalive 90
max_queued_messages 7
memory_limit 67108864
persistent_client_expiration 2w
log_type error
log_type warning
persistence_location `+t.TempDir()+`
max_inflight_messages 1
`)
	l := cfg.Limits
	mqtttest.Equal(t, "limits", fmt.Sprint(l.MaxConnections, l.MaxTopicAliases, l.MaxPacketSize, l.MaxKeepalive, l.MaxQueuedMessages, l.Memory, l.SessionExpiry),
		fmt.Sprint(15, 0, 1024, 90*time.Second, 7, 64<<20, 14*24*time.Hour))
	mqtttest.Equal(t, "log level", cfg.Log.Level, "warn")
	mqtttest.Equal(t, "the database's path is absolute", filepath.IsAbs(cfg.Storage.Path), true)
	mqtttest.Equal(t, "notes", noted(notes), "3:max_connections 4:max_topic_alias 6:max_connections 8:message_size_limit 11:memory_limit 16:max_inflight_messages")
}

func TestPacketSizeThatMosquittoDidNotLimitIsNamed(t *testing.T) {
	t.Chdir(t.TempDir())
	for conf, want := range map[string]string{
		"":                       "mosquitto.conf: max_packet_size is not set",
		"max_packet_size 0":      "mosquitto.conf: line 1: max_packet_size asks for no limit",
		"message_size_limit 0":   "mosquitto.conf: line 1: message_size_limit asks for no limit",
		"max_packet_size 100000": "",
	} {
		cfg, notes := load(t, conf)
		limit := fmt.Sprint(cfg.Limits.MaxPacketSize>>20, " MiB")
		switch {
		case want == "":
			mqtttest.Equal(t, conf+": notes", len(notes), 0)
		case len(notes) != 1 || !strings.Contains(notes[0].String(), want) || !strings.Contains(notes[0].Problem, limit):
			t.Errorf("%q: got %q, want one note with %q and %q", conf, notes, want, limit)
		}
	}
}

func TestIncludedFilesAreReadAsMosquittoReadsThem(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.Mkdir("conf.d", 0o700); err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{
		"a.conf": "listener 2\ninclude_dir conf.d", "B.conf": "protocol websockets\nlistener 3", "c.conf.off": "listener 4", ".conf": "listener 5",
	} {
		mqtttest.WriteFile(t, filepath.Join("conf.d", name), content)
	}
	cfg, notes := load(t, "password_file pw\nlistener 1\ninclude_dir conf.d\ncertfile c\nkeyfile k")
	mqtttest.Equal(t, "access", access(cfg), "tls://:1 tcp://:2 tcp://:3 pw")
	mqtttest.Equal(t, "notes", noted(notes), "2:include_dir 1:protocol")
	mqtttest.Equal(t, "the last note's file", filepath.Base(notes[len(notes)-1].File), "B.conf")
}

func TestAMistakeIsNamedByItsLine(t *testing.T) {
	for content, want := range map[string]string{
		"allow_anonymous yes":  "allow_anonymous must be true or false",
		"max_connections 10k":  "max_connections must be a whole number",
		"listener 70000":       "listener needs a port",
		"listener 1883 [::1]":  "an address is written without brackets",
		"acl_file":             "acl_file needs a value",
		"include_dir /no/such": "include_dir: ",
		"ann:$7$secret":        "expected the name of a setting",
	} {
		path := mqtttest.WriteFile(t, filepath.Join(t.TempDir(), "m.conf"), "# A comment.\n"+content)
		if _, _, err := Import(path); err == nil || !strings.HasPrefix(err.Error(), path+": line 2: "+want) {
			t.Errorf("%s: got %v, want %q", content, err, want)
		}
	}
}

func TestAnyConfigGivesAValidOne(t *testing.T) {
	t.Chdir(t.TempDir())
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(settings)), func(key string) bool { return key == "include_dir" })
	likely := strings.Fields("listener listener per_listener_settings allow_anonymous password_file acl_file certfile keyfile cafile require_certificate use_identity_as_username")
	values := map[kind][]string{
		text: {"a", "\"b\" \\ \x01"}, filePath: {"a", "\"b\" \\ \x01"}, word: {"websockets", "1y", "999y", "all", "x"}, boolean: {"true", "true", "false"},
		integer: {"-1", "0", "1", "70000", "9223372036854775807"},
	}
	addresses := map[string][]string{"listener": {"1", "2", "1 localhost", "3 ::1", "0 /s"}, "port": {"1", "4"}}
	rapid.Check(t, func(t *rapid.T) {
		var conf strings.Builder
		for range rapid.IntRange(0, 20).Draw(t, "lines") {
			key := rapid.OneOf(rapid.SampledFrom(likely), rapid.SampledFrom(keys)).Draw(t, "key")
			choices, ok := addresses[key]
			if !ok {
				choices = values[settings[key].kind]
			}
			fmt.Fprintln(&conf, key, rapid.SampledFrom(choices).Draw(t, "value"))
		}
		load(t, conf.String())
	})
}

package config

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"example.com/rollcall/gateway/internal/tomlfile"
)

func writeConfigFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "gateway.toml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestConfigFileShippedEqualsDefaults(t *testing.T) {
	var got Config // not the defaults, so a setting missing from the file shows too
	if err := tomlfile.Load("../../../gateway.toml", &got); err != nil {
		t.Fatal(err)
	}
	got.Storage.Path = filepath.FromSlash(got.Storage.Path)
	if want := Default(); !reflect.DeepEqual(got, want) {
		t.Errorf("gateway.toml has\n%+v\nDefaultConfig has\n%+v", got, want)
	}
	if err := got.Validate(); err != nil {
		t.Error(err)
	}
}

func TestConfigExamplesAreValidOnceUncommented(t *testing.T) {
	shipped, err := os.ReadFile("../../../gateway.toml")
	if err != nil {
		t.Fatal(err)
	}
	uncommented := regexp.MustCompile(`(?m)^# (\[|\w+ = )`).ReplaceAllString(string(shipped), "$1")
	cfg, err := Load(writeConfigFile(t, uncommented))
	if err != nil {
		t.Fatal(err)
	}
	want := []Rule{
		{Match: "pump-*", Strategy: Heartbeat, Timeout: 90 * time.Second, OfflineGrace: 10 * time.Second},
		{Labels: "power\x00battery\x00", TTL: time.Hour},
		{Match: "plc-*", Strategy: HTTP, URL: "http://127.0.0.1:8080/presence", Timeout: 5 * time.Second},
	}
	if !reflect.DeepEqual(cfg.Devices, want) {
		t.Errorf("got %+v\nwant %+v", cfg.Devices, want)
	}
}

func TestPackagedConfigsAreValid(t *testing.T) {
	for _, file := range []string{"../../../packaging/gateway.toml", "../../../packaging/container.toml"} {
		if _, err := Load(file); err != nil {
			t.Error(err)
		}
	}
}

func TestConfigPathsStartAtTheFilesFolder(t *testing.T) {
	absolute := filepath.Join(t.TempDir(), "p.db")
	for content, want := range map[string]string{
		"":                                  "data/presence.db",
		"storage.path = '../p.db'":          "../p.db",
		"storage.path = '" + absolute + "'": absolute,
	} {
		path := writeConfigFile(t, content)
		if want != absolute {
			want = filepath.Join(filepath.Dir(path), want)
		}
		if cfg, err := Load(path); err != nil || cfg.Storage.Path != want {
			t.Errorf("%q: got %q, %v; want %q", content, cfg.Storage.Path, err, want)
		}
	}
}

func TestConfigAcceptsItsLimits(t *testing.T) {
	for _, content := range []string{
		"listeners = [{address = 'localhost:0'}, {address = 'localhost:0'}, {address = '[::1]:65535'}]",
		"storage.commit_interval = '0s'",
		"limits = {max_topic_aliases = 65535, max_keepalive = '65535s', max_publish_rate = 1}",
		"pool = {min_workers = 1, max_workers = 1, max_queued = 1, max_blocked = 1}",
		"pool = {max_blocked_per_device = 0, grow_after = '0s', retry_rejected_after = '0s'}",
		"presence = {ignore_clients = [], default_ttl = '1s', max_devices = 1}",
		"devices = [{match = '*', ttl = '8760h'}, {match = '*', strategy = 'http', url = 'https://example.com'}]",
	} {
		if _, err := Load(writeConfigFile(t, content)); err != nil {
			t.Errorf("%s: %v", content, err)
		}
	}
}

func TestConfigMistakesNameFileAndKey(t *testing.T) {
	const rule = "[[devices]]\nmatch = 'a'\n[[devices]]\nmatch = 'b'\n"
	const secure = "[[listeners]]\naddress = 'localhost:1'\ntype = 'tls'\ncert_file = 'c'\nkey_file = 'k'\n"
	const logins = "auth.password_file = 'passwords'\nauth.users = "
	for _, tt := range []struct{ content, want string }{
		{"listeners = []", `"listeners" must have an entry`},
		{"listeners = [{type = 'tcp'}]", `"listeners.address" (entry 1) must be a host and a port`},
		{"listeners = [{address = 'localhost'}]", `"listeners.address" (entry 1) must be a host and a port`},
		{"listeners = [{address = ':65536'}]", `"listeners.address" (entry 1) must be a host and a port`},
		{"listeners = [{address = 'localhost:1'}, {address = 'localhost:1'}]", `"listeners.address" (entry 2) repeats "localhost:1"`},
		{"listeners = [{address = 'localhost:1', type = 'udp'}]", `"listeners.type" (entry 1) must be "tcp"`},
		{"listeners = [{address = 'localhost:1', proxy_protocol = ['lb.example']}]", `"listeners.proxy_protocol" (entry 1) must list networks`},
		{"listeners = [{address = 'localhost:1', legacy_ciphers = true}]", `"listeners.legacy_ciphers" (entry 1) needs type = "tls"`},
		{"listeners = [{address = 'localhost:1', max_record_size = 512}]", `"listeners.max_record_size" (entry 1) needs type = "tls"`},
		{secure + "max_record_size = 511", `"listeners.max_record_size" (entry 1) must be from 512 to 16384, not 511`},
		{secure + "max_record_size = 16385", `"listeners.max_record_size" (entry 1) must be from 512 to 16384`},
		{"limits.memory = 256", `"limits.memory" is in bytes, and must be 0 or at least 33554432 (32 MiB), not 256`},
		{"auth.users = [{match = 'ops', role = 'observer'}]", `"auth.password_file" or a listener's client_ca_file must be given`},
		{logins + "[{match = '*'}, {match = 'ops'}]", `"auth.users.match" (entry 2) "ops" would never apply`},
		{logins + "[{match = 'hub-?'}, {match = 'hub-*'}, {match = 'hub-a*'}]", `"auth.users.match" (entry 3) "hub-a*" would never apply`},
		{"limits.max_topic_aliases = 65536", `"limits.max_topic_aliases" must be from 0 to 65535`},
		{"limits.max_keepalive = '1500ms'", `"limits.max_keepalive" must be whole seconds`},
		{"limits.max_keepalive = '19h'", `"limits.max_keepalive" must be whole seconds from 0s to 65535s`},
		{"limits.max_publish_rate = -1", `"limits.max_publish_rate" must be at least 0`},
		{"storage.path = ''", `"storage.path" must name a file`},
		{"storage.commit_interval = '-1s'", `"storage.commit_interval" must be at least 0s, not -1s`},
		{"pool.min_workers = 0", `"pool.min_workers" must be at least 1, not 0`},
		{"pool.max_workers = 2", `"pool.min_workers" is 4, more than "pool.max_workers", which is 2`},
		{"pool.max_queued = 0", `"pool.max_queued" must be at least 1`},
		{"pool.max_blocked = 0", `"pool.max_blocked" must be at least 1`},
		{"pool.max_blocked_per_device = -1", `"pool.max_blocked_per_device" must be at least 0`},
		{"pool.grow_after = '-1s'", `"pool.grow_after" must be at least 0s`},
		{"pool.idle_timeout = '0s'", `"pool.idle_timeout" must be more than 0s`},
		{"pool.retry_rejected_after = '-1s'", `"pool.retry_rejected_after" must be at least 0s`},
		{"presence.default_ttl = '0s'", `"presence.default_ttl" must be from 1s to 8760h, not 0s`},
		{"presence.max_devices = 0", `"presence.max_devices" must be at least 1`},
		{"[[devices]]", `"devices.match" (entry 1) must be given`},
		{rule + "ttl = '999ms'", `"devices.ttl" (entry 2) must be from 1s to 8760h`},
		{rule + "ttl = '8761h'", `"devices.ttl" (entry 2) must be from 1s to 8760h`},
		{rule + "offline_grace = '-1s'", `"devices.offline_grace" (entry 2) must be at least 0s`},
		{rule + "strategy = 'HTTP'", `"devices.strategy" (entry 2) must be "always_on", "heartbeat" or "http", not "HTTP"`},
		{rule + "labels = 'acme'", `"devices.labels" (entry 2) is not valid: labels are a table`},
		{rule + "labels = { customer = '' }", `"devices.labels" (entry 2) is not valid: labels are a table with text in quotes for each key`},
		{rule + "labels = { line = 'a', Line = 'b' }", `"devices.labels" (entry 2) is not valid: label "line" is given twice`},
		{rule + "timeout = '1s'", `"devices.timeout" (entry 2) needs strategy = "heartbeat" or "http"`},
		{rule + "url = 'http://a'", `"devices.url" (entry 2) needs strategy = "http"`},
		{rule + "strategy = 'heartbeat'", `"devices.timeout" (entry 2) must be more than 0s`},
		{rule + "strategy = 'heartbeat'\ntimeout = '1s'\nurl = 'http://a'", `"devices.url" (entry 2) needs strategy = "http"`},
		{rule + "strategy = 'http'", `"devices.url" (entry 2) must be an http:// or https:// URL`},
		{rule + "strategy = 'http'\nurl = 'localhost:80'", `"devices.url" (entry 2) must be an http://`},
		{rule + "strategy = 'http'\nurl = 'http://a'\ntimeout = '-1s'", `"devices.timeout" (entry 2) must be at least 0s`},
	} {
		path := writeConfigFile(t, tt.content)
		_, err := Load(path)
		if err == nil || !strings.HasPrefix(err.Error(), path+": "+tt.want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%q:\n got %v\nwant only %s", tt.content, err, tt.want)
		}
	}
}

func TestConfigValidateListsEveryMistake(t *testing.T) {
	cfg := Default()
	cfg.Storage.Path, cfg.Pool.MaxQueued = "", 0
	const want = `"storage.path" must name a file` + "\n" + `"pool.max_queued" must be at least 1, not 0`
	if err := cfg.Validate(); err == nil || err.Error() != want {
		t.Errorf("got %v\nwant %s", err, want)
	}
}

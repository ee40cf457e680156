package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestNotifyMistakesAreNamed(t *testing.T) {
	const entry = "[[notify]]\nname = 'oncall'\n"
	const hook, mail = entry + "type = 'webhook'\nurl = 'http://127.0.0.1/SECRET'\n", entry + "type = 'email'\nfrom = 'a@example.com'\n"
	for text, want := range map[string]string{
		"[[notify]]\nname = 'on call'":                      `"notify.name" (entry 1) must be 1 to 64`,
		entry + "type = 'sms'":                              `"notify.type" (entry 1) must be "webhook"`,
		hook + hook:                                         `"notify.name" (entry 2) "oncall" is that of an earlier entry`,
		entry + "type = 'slack'":                            `"notify.url" (entry 1) must be given`,
		entry + "type = 'slack'\nurl = 'host/SECRET'":       "must start with http",
		entry + "type = 'ntfy'\nurl = 'http://127.0.0.1/'":  "must end in a topic",
		entry + "type = 'pagerduty'":                        `"notify.secret_file" (entry 1) must be given`,
		entry + "type = 'mqtt'\ntopic = 'presence/x'":       "outside presence/",
		hook + "topic = 'alerts'":                           `does not apply to the type "webhook"`,
		hook + "url_file = 'secret'":                        "exclude each other",
		hook + "username = 'u'":                             "go together",
		mail + "url = 'smtp://u:SECRET@127.0.0.1'":          "without a login",
		mail + "to = ['ops']":                               `must hold mail addresses, not "ops"`,
		mail + "plaintext = true\nusername = 'u'":           "excludes a login",
		"[deadman]\nurl = 'http://127.0.0.1'\nevery = '0s'": `"deadman.every" must be at least 1s`,
		"http.public_url = 'gateway.example'":               `"http.public_url" must be like`,

		hook + "secret_file = 'missing'":                     `channel "oncall": read secret_file`,
		hook + "secret_file = 'secret'":                      "a key in base64",
		hook + "ca_file = 'secret'":                          `channel "oncall": `,
		entry + "type = 'pagerduty'\nsecret_file = 'secret'": "32 characters",
		"deadman.url_file = 'secret'":                        "deadman: the address in url_file",
	} {
		path := writeConfigFile(t, text)
		if err := os.WriteFile(filepath.Join(filepath.Dir(path), "secret"), []byte("SECRET!\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		cfg, err := Load(path)
		if err == nil {
			err = cfg.CheckFiles()
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s\ngot %v, want %s", text, err, want)
		}
	}
}

func TestNotificationsPageHasValidExamples(t *testing.T) {
	page, err := os.ReadFile("../../../docs/notifications.md")
	if err != nil {
		t.Fatal(err)
	}
	var all string
	for _, block := range strings.Split(string(page), "```toml\n")[1:] {
		example, _, _ := strings.Cut(block, "```")
		all += example
	}
	cfg, err := Load(writeConfigFile(t, all))
	if err != nil || len(cfg.Notify) < 7 {
		t.Errorf("got %d channels: %v", len(cfg.Notify), err)
	}
}

// Package config loads and checks gateway.toml, and gives each part of the gateway
// its own settings from it.
//
// Package gateway exports the types here under the same names. Their fields and
// exported methods are therefore public, and must keep working in every release.
package config

import (
	"errors"
	"path/filepath"
	"time"

	"example.com/rollcall/gateway/internal/access"
	"example.com/rollcall/gateway/internal/tomlfile"
	"example.com/rollcall/internal/accounts"
	"example.com/rollcall/ordering"
)

// Config is the content of gateway.toml. Start from [Default] or
// [Load]; the zero value is not valid.
type Config struct {
	Listeners     []Listener          `toml:"listeners"`
	HTTP          HTTPConfig          `toml:"http"`
	Uptime        UptimeConfig        `toml:"uptime"`
	Storage       StorageConfig       `toml:"storage"`
	Pool          PoolConfig          `toml:"pool"`
	Presence      PresenceConfig      `toml:"presence"`
	Devices       []Rule              `toml:"devices"` // The first rule that matches a device applies.
	Sources       []Source            `toml:"sources"`
	HomeAssistant HomeAssistantConfig `toml:"home_assistant"`
	Uplink        UplinkConfig        `toml:"uplink"`
	Alerts        []Alert             `toml:"alerts"` // The first rule that matches a device applies.
	Incidents     IncidentsConfig     `toml:"incidents"`
	Remotes       []Remote            `toml:"remotes"`
	Notify        []Channel           `toml:"notify"`
	Deadman       DeadmanConfig       `toml:"deadman"`
	Maintenance   []Maintenance       `toml:"maintenance"`
	Auth          AuthConfig          `toml:"auth"`
	Limits        LimitsConfig        `toml:"limits"`
	Log           LogConfig           `toml:"log"`
}

// Default returns the settings that apply without a file.
func Default() Config {
	pool := ordering.DefaultConfig()
	return Config{
		Listeners: []Listener{{Address: "127.0.0.1:1883", Type: "tcp"}},
		Storage:   StorageConfig{Path: filepath.Join("data", "presence.db"), CommitInterval: 10 * time.Millisecond},
		Pool: PoolConfig{
			MinWorkers:          pool.MinWorkers,
			MaxWorkers:          pool.MaxWorkers,
			MaxQueued:           pool.MaxQueued,
			MaxBlocked:          pool.MaxBlocked,
			MaxBlockedPerDevice: pool.MaxBlockedPerKey,
			GrowAfter:           pool.GrowAfter,
			IdleTimeout:         pool.IdleTimeout,
			RetryRejectedAfter:  time.Second,
		},
		Presence: PresenceConfig{
			IgnoreClients: []string{
				"mosq-*", "mosqpub*", "mosqsub*", "mqttjs_*", "mqttx_*", "mqtt-explorer-*",
				"nodered????????????????", "nodered_????????????????", "paho-c-?ub", "paho-cs-?ub", "ExampleClient*",
			},
			DefaultTTL:        5 * time.Minute,
			MaxDevices:        250_000,
			MaxAttributeBytes: 64 << 20,
			FlapCount:         5,
			FlapWindow:        time.Minute,
		},
		HTTP:          HTTPConfig{Address: "127.0.0.1:8383"},
		Uptime:        UptimeConfig{KeepDays: 400, MaxBytes: 256 << 20, Timezone: "UTC"},
		HomeAssistant: HomeAssistantConfig{Prefix: "homeassistant"},
		Uplink:        UplinkConfig{Protocol: "5", MaxSpoolBytes: 64 << 20},
		Incidents:     IncidentsConfig{MassAbove: 10, MassWindow: time.Minute},
		Deadman:       DeadmanConfig{Every: time.Minute},
		Auth:          AuthConfig{Rules: string(accounts.Roles)},
		Limits:        defaultLimits(),
		Log:           LogConfig{Level: "info"},
	}
}

// Load reads the file at path over the defaults and validates the
// result. Relative paths, the default ones too, start at the file's folder.
// The error has a line for each mistake.
func Load(path string) (Config, error) { return LoadWithin(path, 0) }

// LoadWithin is Load with a default for limits.memory.
func LoadWithin(path string, memory int64) (Config, error) {
	cfg := Default()
	cfg.Limits.Memory = DefaultWithin(memory).Limits.Memory
	if err := tomlfile.Load(path, &cfg); err != nil {
		return Config{}, err
	}
	if memory := cfg.Limits.Memory; memory >= minMemory {
		// The file is read again, since only then are the defaults for what it leaves out known.
		cfg = DefaultWithin(memory)
		if err := tomlfile.Load(path, &cfg); err != nil {
			return Config{}, err
		}
	}
	if err := cfg.validate(path + ": "); err != nil {
		return Config{}, err
	}
	for _, p := range cfg.paths() {
		if *p != "" && !filepath.IsAbs(*p) {
			*p = filepath.Join(filepath.Dir(path), *p)
		}
	}
	return cfg, nil
}

func (c *Config) paths() []*string {
	paths := []*string{&c.Storage.Path, &c.Auth.PasswordFile, &c.Auth.ACLFile, &c.HTTP.CertFile, &c.HTTP.KeyFile}
	paths = append(paths, &c.Uplink.PasswordFile, &c.Uplink.CAFile, &c.Uplink.CertFile, &c.Uplink.KeyFile)
	paths = append(paths, c.remotePaths()...)
	paths = append(paths, c.notifyPaths()...)
	for i := range c.Listeners {
		l := &c.Listeners[i]
		paths = append(paths, &l.CertFile, &l.KeyFile, &l.ClientCAFile)
	}
	return paths
}

// Validate returns an error with a line for each value that is out of range or
// contradicts another. It opens no file and no port.
func (c Config) Validate() error { return c.validate("") }

// CheckFiles reads the password, ACL, certificate and secret files that c names, and
// returns what would keep a gateway from starting with them.
func (c Config) CheckFiles() error {
	_, err := access.Load(ForAccess(c))
	return errors.Join(err, c.Uplink.checkFiles(), c.checkRemoteFiles(), c.checkNotifyFiles())
}

func (c Config) validate(prefix string) error {
	var errs []error
	v := validator{prefix: prefix, errs: &errs}

	v.require(len(c.Listeners)+len(c.Remotes) > 0, "listeners", "must have an entry, or no client could connect")
	for i, l := range c.Listeners {
		l.validate(v.entry("listeners", i), c.Listeners[:i], c.Auth)
	}
	c.HTTP.validate(v.table("http"), c.Auth)
	c.Uptime.validate(v.table("uptime"))
	c.Storage.validate(v.table("storage"))
	c.Pool.validate(v.table("pool"))
	c.Presence.validate(v.table("presence"))
	for i, r := range c.Devices {
		r.validate(v.entry("devices", i))
	}
	c.validateSources(v)
	v.table("home_assistant").topicPrefix("prefix", c.HomeAssistant.Prefix)
	c.Auth.validate(v.table("auth"), c.Listeners)
	c.Uplink.validate(v.table("uplink"))
	c.validateRemotes(v)
	c.validateNotify(v)
	c.validateIncidents(v)
	c.validateMaintenance(v)
	c.Limits.validate(v.table("limits"))
	c.Log.validate(v.table("log"))
	return errors.Join(errs...)
}

package gateway

import (
	"log/slog"
	"path/filepath"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/sources"
	"example.com/rollcall/internal/tomlfile"
	"example.com/rollcall/ordering"
)

// Config is the content of gateway.toml. Start from [DefaultConfig] or
// [LoadConfig]; the zero value is not valid.
type Config struct {
	Listeners     []Listener          `toml:"listeners"`
	HTTP          HTTPConfig          `toml:"http"`
	Uptime        UptimeConfig        `toml:"uptime"`
	Storage       StorageConfig       `toml:"storage"`
	Pool          PoolConfig          `toml:"pool"`
	Presence      PresenceConfig      `toml:"presence"`
	Devices       []Rule              `toml:"devices"` // the first that matches applies
	Sources       []Source            `toml:"sources"`
	HomeAssistant HomeAssistantConfig `toml:"home_assistant"`
	Uplink        UplinkConfig        `toml:"uplink"`
	Auth          AuthConfig          `toml:"auth"`
	Limits        LimitsConfig        `toml:"limits"`
	Log           LogConfig           `toml:"log"`
}

// A Listener is an address on which MQTT clients connect.
type Listener struct {
	Address string `toml:"address"` // host:port; port 0 takes a free one
	Type    string `toml:"type"`    // "tcp", which empty also means, "tls", "ws" or "wss"

	// CertFile and KeyFile are PEM, for "tls" and "wss". With ClientCAFile each
	// client needs a certificate, whose common name is its user name.
	CertFile     string `toml:"cert_file"`
	KeyFile      string `toml:"key_file"`
	ClientCAFile string `toml:"client_ca_file"`

	// Origins are globs for the web pages that may use "ws" and "wss". Without
	// any, those from loopback and from the gateway's own IP address may.
	Origins []string `toml:"origins"`

	// AllowAnonymous lets in clients that do not log in. If nil, it is true on
	// loopback while there is no password file.
	AllowAnonymous *bool `toml:"allow_anonymous"`
}

// HTTPConfig says where the API, the metrics and the dashboard are served.
type HTTPConfig struct {
	Address  string `toml:"address"`   // host:port; empty is off
	CertFile string `toml:"cert_file"` // with KeyFile, turns on TLS
	KeyFile  string `toml:"key_file"`

	// Hosts are globs for further host names to answer to while there is no
	// password file, such as that of a proxy on the same machine.
	Hosts []string `toml:"hosts"`
}

// UptimeConfig bounds the daily totals. Past either limit the oldest day goes.
type UptimeConfig struct {
	KeepDays int   `toml:"keep_days"`
	MaxBytes int64 `toml:"max_bytes"`
}

// AuthConfig says who may log in, and what each may do.
type AuthConfig struct {
	PasswordFile string `toml:"password_file"` // in Mosquitto's format
	ACLFile      string `toml:"acl_file"`      // likewise
	Users        []User `toml:"users"`         // the first that matches applies
}

// A User gives a role to the users whose name fits the glob Match. Any other
// user is a device.
type User struct {
	Match   string   `toml:"match"`
	Role    string   `toml:"role"`    // "device", which empty also means, "hub", "observer" or "admin"
	Devices []string `toml:"devices"` // globs for what a hub may bind
	Clients []string `toml:"clients"` // globs for its client ids; by default its user name
}

// LimitsConfig bounds what clients can make the gateway hold. [broker.Limits]
// says what happens past each.
type LimitsConfig struct {
	MaxPacketSize         int           `toml:"max_packet_size"`
	MaxConnections        int           `toml:"max_connections"`
	MaxPendingConnections int           `toml:"max_pending_connections"`
	ConnectTimeout        time.Duration `toml:"connect_timeout"`
	WriteTimeout          time.Duration `toml:"write_timeout"`
	MaxSubscriptions      int           `toml:"max_subscriptions"`
	MaxSessions           int           `toml:"max_sessions"`
	SessionExpiry         time.Duration `toml:"session_expiry"`
	MaxQueuedMessages     int           `toml:"max_queued_messages"`
	MaxQueuedBytes        int           `toml:"max_queued_bytes"`
	MaxRetainedMessages   int           `toml:"max_retained_messages"`
	MaxRetainedBytes      int           `toml:"max_retained_bytes"`
}

// LogConfig says how much is logged.
type LogConfig struct {
	Level string `toml:"level"` // "debug", "info", "warn" or "error"
}

func (l LogConfig) level() (level slog.Level, err error) {
	err = level.UnmarshalText([]byte(l.Level))
	return level, err
}

// StorageConfig says where and how often records are written.
type StorageConfig struct {
	Path string `toml:"path"`

	// CommitInterval is the least gap between commits. Changes within it wait
	// and share the next one.
	CommitInterval time.Duration `toml:"commit_interval"`
}

// PoolConfig sizes the pool that evaluates events. Except for
// RetryRejectedAfter, the limits are those of [ordering.Config].
type PoolConfig struct {
	MinWorkers          int           `toml:"min_workers"`
	MaxWorkers          int           `toml:"max_workers"`
	MaxQueued           int           `toml:"max_queued"`
	MaxBlocked          int           `toml:"max_blocked"`
	MaxBlockedPerDevice int           `toml:"max_blocked_per_device"`
	GrowAfter           time.Duration `toml:"grow_after"`
	IdleTimeout         time.Duration `toml:"idle_timeout"`

	// RetryRejectedAfter is how soon a rejected device is evaluated afresh.
	// With 0, a rejection stands until the device's next event.
	RetryRejectedAfter time.Duration `toml:"retry_rejected_after"`
}

// PresenceConfig says what counts as a device.
type PresenceConfig struct {
	// IgnoreClients are globs for the client ids of tools, which get no record.
	IgnoreClients []string `toml:"ignore_clients"`

	// DefaultTTL is the lease that a tool's bind becomes when it disconnects cleanly.
	DefaultTTL time.Duration `toml:"default_ttl"`

	// MaxDevices caps the records kept. Past it, new devices are refused.
	MaxDevices int `toml:"max_devices"`

	// MaxAttributeBytes caps the attributes of all devices together. Past it, a
	// bind that adds to them is refused.
	MaxAttributeBytes int `toml:"max_attribute_bytes"`

	// A device that loses its binding more than FlapCount times in FlapWindow is
	// marked as flapping, until a window passes without a loss. A count of 0 is off.
	FlapCount  int           `toml:"flap_count"`
	FlapWindow time.Duration `toml:"flap_window"`

	// ForgetAfter, unless 0, forgets the devices that have been gone this long.
	ForgetAfter time.Duration `toml:"forget_after"`

	// Sources names the kinds of firmware whose status topics bind and unbind.
	Sources []string `toml:"sources"`
}

// A Source describes a kind of firmware that has no preset. docs/sources.md
// explains its fields.
type Source struct {
	Topic         string   `toml:"topic"`
	Online        []string `toml:"online"`
	Offline       []string `toml:"offline"`
	Asleep        []string `toml:"asleep"`
	Field         string   `toml:"field"`
	OnlineTopic   string   `toml:"online_topic"`
	OfflineTopic  string   `toml:"offline_topic"`
	Heard         []string `toml:"heard"`
	Ignore        []string `toml:"ignore"`
	ID            string   `toml:"id"`
	IDField       string   `toml:"id_field"`
	TakesChildren bool     `toml:"takes_children"`
}

func (c Config) customSources() (custom []sources.Source) {
	for _, s := range c.Sources {
		custom = append(custom, sources.Source(s))
	}
	return custom
}

// HomeAssistantConfig shows devices in Home Assistant, as connectivity sensors.
type HomeAssistantConfig struct {
	Discovery bool     `toml:"discovery"`
	Prefix    string   `toml:"prefix"`  // of its discovery topics
	Devices   []string `toml:"devices"` // globs; none is all
}

// A Rule says how the devices whose id fits the glob Match are evaluated.
type Rule struct {
	Match    string   `toml:"match"`
	Strategy Strategy `toml:"strategy"` // empty means AlwaysOn
	URL      string   `toml:"url"`      // HTTP only

	// Timeout is how long a device may be silent under Heartbeat, and how long
	// an answer may take under HTTP, where 0 means 5 s.
	Timeout time.Duration `toml:"timeout"`

	// OfflineGrace is how long a lost connection leaves the record unchanged.
	OfflineGrace time.Duration `toml:"offline_grace"`

	// TTL, unless 0, makes every bind and connect a lease.
	TTL time.Duration `toml:"ttl"`
}

// A Strategy decides whether a device is reporting.
type Strategy string

// The strategies that a [Rule] can name.
const (
	AlwaysOn  Strategy = "always_on" // while it is bound
	Heartbeat Strategy = "heartbeat" // while it is bound and was heard within the timeout
	HTTP      Strategy = "http"      // as a web service answers
)

// DefaultConfig returns the settings that apply without a file.
func DefaultConfig() Config {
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
			IgnoreClients:     []string{"mosq-*", "mosqpub*", "mosqsub*", "mqttjs_*", "mqttx_*", "mqtt-explorer-*"},
			DefaultTTL:        5 * time.Minute,
			MaxDevices:        250_000,
			MaxAttributeBytes: 64 << 20,
			FlapCount:         5,
			FlapWindow:        time.Minute,
		},
		HTTP:          HTTPConfig{Address: "127.0.0.1:8383"},
		Uptime:        UptimeConfig{KeepDays: 400, MaxBytes: 256 << 20},
		HomeAssistant: HomeAssistantConfig{Prefix: "homeassistant"},
		Uplink:        UplinkConfig{Protocol: "5", MaxSpoolBytes: 64 << 20},
		Limits:        LimitsConfig(broker.DefaultLimits()),
		Log:           LogConfig{Level: "info"},
	}
}

// LoadConfig reads the file at path over the defaults and validates the
// result. Relative paths, the default ones too, start at the file's folder.
// The error has a line for each mistake.
func LoadConfig(path string) (Config, error) {
	cfg := DefaultConfig()
	if err := tomlfile.Load(path, &cfg); err != nil {
		return Config{}, err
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
	for i := range c.Listeners {
		l := &c.Listeners[i]
		paths = append(paths, &l.CertFile, &l.KeyFile, &l.ClientCAFile)
	}
	return paths
}

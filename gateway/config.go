package gateway

import (
	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/internal/wire"
)

// Config is the content of gateway.toml. Start from [DefaultConfig] or
// [LoadConfig]; the zero value is not valid. Each field is the table of the same
// name in that file, which explains every setting.
//
// Its method Validate checks the values, and CheckFiles the files that they name.
type Config = config.Config

// These are the tables of a [Config].
type (
	// A Listener is an address on which MQTT clients connect.
	Listener = config.Listener
	// HTTPConfig says where the API, the metrics and the dashboard are served.
	HTTPConfig = config.HTTPConfig
	// UptimeConfig bounds the history of outages, and names the site's time zone.
	UptimeConfig = config.UptimeConfig
	// StorageConfig says where and how often records are written.
	StorageConfig = config.StorageConfig
	// PoolConfig sizes the pool that evaluates events.
	PoolConfig = config.PoolConfig
	// PresenceConfig says what counts as a device.
	PresenceConfig = config.PresenceConfig
	// A Rule says how some devices are evaluated.
	Rule = config.Rule
	// A Source is a preset with other topics or ids, or a kind of firmware that has none.
	Source = config.Source
	// HomeAssistantConfig shows devices in Home Assistant.
	HomeAssistantConfig = config.HomeAssistantConfig
	// UplinkConfig links the site to a central broker.
	UplinkConfig = config.UplinkConfig
	// URLs is the list of an uplink's addresses.
	URLs = config.URLs
	// An Alert says when some devices open an incident, and who is told.
	Alert = config.Alert
	// IncidentsConfig holds what is the same for all incidents.
	IncidentsConfig = config.IncidentsConfig
	// A Channel is a place that notifications go to.
	Channel = config.Channel
	// DeadmanConfig pings an outside service while the gateway is healthy.
	DeadmanConfig = config.DeadmanConfig
	// Maintenance is recurring planned work.
	Maintenance = config.Maintenance
	// AuthConfig says who may log in, and what each may do.
	AuthConfig = config.AuthConfig
	// A User gives a role to the users whose name fits a glob.
	User = config.User
	// LimitsConfig bounds what clients can make the gateway hold.
	LimitsConfig = config.LimitsConfig
	// LogConfig says how much is logged.
	LogConfig = config.LogConfig
)

// Labels select devices by their labels on the roster. The zero value selects them all.
type Labels = wire.Labels

// NewLabels returns the [Labels] that select the devices which have each of these keys, with
// a value that fits its glob.
func NewLabels(globs map[string]string) (Labels, error) { return wire.LabelsOf(globs) }

// A Strategy decides whether a device is reporting.
type Strategy = config.Strategy

// These are the strategies that a [Rule] can name.
const (
	AlwaysOn  = config.AlwaysOn  // A device reports while it is bound.
	Heartbeat = config.Heartbeat // It must also have been heard within the timeout.
	HTTP      = config.HTTP      // A web service decides.
)

// DefaultConfig returns the settings that apply without a file.
func DefaultConfig() Config { return config.Default() }

// LoadConfig reads the file at path over the defaults and validates the
// result. Relative paths, the default ones too, start at the file's folder.
// The error has a line for each mistake.
func LoadConfig(path string) (Config, error) { return config.Load(path) }

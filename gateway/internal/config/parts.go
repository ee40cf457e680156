package config

import (
	"cmp"
	"log/slog"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/access"
	"example.com/rollcall/gateway/internal/hass"
	"example.com/rollcall/gateway/internal/mqttclient"
	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/gateway/internal/sources"
	"example.com/rollcall/gateway/internal/uplink"
	"example.com/rollcall/gateway/internal/uptime"
	"example.com/rollcall/internal/accounts"
	"example.com/rollcall/internal/selector"
	"example.com/rollcall/internal/transport"
	"example.com/rollcall/ordering"
)

// The functions in this file take a valid config, and return one part's share of it.
// They are not methods, since the methods of Config are public.

// ForAccess returns who may connect, and where.
func ForAccess(c Config) access.Config {
	a := access.Config{
		HTTP:         access.Listener{Address: c.HTTP.Address, TLS: transport.TLSConfig{CertFile: c.HTTP.CertFile, KeyFile: c.HTTP.KeyFile}},
		HTTPHosts:    c.HTTP.Hosts,
		PasswordFile: c.Auth.PasswordFile, ACLFile: c.Auth.ACLFile, RuleSet: accounts.RuleSet(c.Auth.Rules),
		IgnoreClients: c.Presence.IgnoreClients, IsCentre: ReadsOwnSites(c),
	}
	for _, l := range c.Listeners {
		proxies, _ := l.proxies() // Validate has parsed them once.
		a.Listeners = append(a.Listeners, access.Listener{
			Address: l.Address, Type: l.kind(), Proxies: proxies, Origins: l.Origins, AllowAnonymous: l.anonymous(c.Auth),
			TLS: transport.TLSConfig{
				CertFile: l.CertFile, KeyFile: l.KeyFile, ClientCAFile: l.ClientCAFile,
				MaxRecordSize: l.MaxRecordSize, LegacyCiphers: l.LegacyCiphers,
			},
		})
	}
	for _, u := range c.Auth.Users {
		a.Users = append(a.Users, u.rule())
	}
	return a
}

// ForBroker returns the limits that the broker enforces.
func ForBroker(c Config) broker.Limits {
	l := c.Limits
	return broker.Limits{
		MaxPacketSize:         l.MaxPacketSize,
		MaxConnections:        l.MaxConnections,
		MaxPendingConnections: l.MaxPendingConnections,
		ConnectTimeout:        l.ConnectTimeout,
		WriteTimeout:          l.WriteTimeout,
		MaxSubscriptions:      l.MaxSubscriptions,
		MaxSessions:           l.MaxSessions,
		SessionExpiry:         l.SessionExpiry,
		MaxQueuedMessages:     l.MaxQueuedMessages,
		MaxQueuedBytes:        l.MaxQueuedBytes,
		MaxStoredBytes:        l.MaxStoredBytes,
		MaxRetainedMessages:   l.MaxRetainedMessages,
		MaxRetainedBytes:      l.MaxRetainedBytes,
		MaxTopicAliases:       l.MaxTopicAliases,
		MaxKeepalive:          l.MaxKeepalive,
		MaxPublishRate:        l.MaxPublishRate,
	}
}

// ForEngine returns the engine's settings.
func ForEngine(c Config) presence.Config {
	p := c.Pool
	e := presence.Config{
		DefaultTTL: c.Presence.DefaultTTL,
		MaxDevices: c.Presence.MaxDevices, MaxAttributeBytes: c.Presence.MaxAttributeBytes,
		FlapCount: c.Presence.FlapCount, FlapWindow: c.Presence.FlapWindow,
		Pool: ordering.Config{
			MinWorkers: p.MinWorkers, MaxWorkers: p.MaxWorkers,
			MaxQueued: p.MaxQueued, MaxBlocked: p.MaxBlocked, MaxBlockedPerKey: p.MaxBlockedPerDevice,
			GrowAfter: p.GrowAfter, IdleTimeout: p.IdleTimeout,
		},
		RetryRejectedAfter: p.RetryRejectedAfter,
	}
	for _, r := range c.Devices {
		e.Rules = append(e.Rules, presence.Rule{
			Devices: selector.New(r.Labels, r.Match), Strategy: presence.Strategy(cmp.Or(r.Strategy, AlwaysOn)), URL: r.URL,
			Timeout: r.Timeout, OfflineGrace: r.OfflineGrace, TTL: r.TTL,
		})
	}
	return e
}

// ForHomeAssistant returns which devices are described to Home Assistant, and where.
func ForHomeAssistant(c Config) hass.Discovery {
	h := c.HomeAssistant
	return hass.Discovery{On: h.Discovery, Prefix: h.Prefix, Devices: selector.New(h.Labels, h.Devices...)}
}

// ForSources returns the presets and the custom sources as one set.
func ForSources(c Config) (*sources.Set, error) {
	return sources.New(c.Presence.Sources, c.Sources)
}

// ForQueues returns the folder of the messages that wait for persistent sessions.
func ForQueues(c Config) string { return c.Storage.Path + ".queues" }

// ForUptime returns where the days of uptime from before the outages are kept, and how many.
func ForUptime(c Config) uptime.Archive {
	return uptime.Archive{Dir: c.Storage.Path + ".uptime", MaxDays: c.Uptime.KeepDays, MaxBytes: c.Uptime.MaxBytes}
}

// ForUplink returns the uplink's settings, to which the caller adds the records and
// the log. They have no URLs if the uplink is off.
func ForUplink(c Config) uplink.Config {
	u := c.Uplink
	link := uplink.Config{
		Protocol: mqttclient.Protocol(u.Protocol), ClientID: cmp.Or(u.ClientID, "rollcall-"+u.Site), Login: u.login(),
		Site: u.Site, Forward: u.Forward, Receive: u.Receive, MaxPacketSize: c.Limits.MaxPacketSize,
		SpoolDir: c.Storage.Path + ".spool", MaxSpoolBytes: u.MaxSpoolBytes,
	}
	for _, text := range u.URL {
		address, _ := mqttclient.ParseURL(text) // Validate has parsed it once.
		link.URLs = append(link.URLs, address)
	}
	return link
}

// ForLog returns the least level that is logged.
func ForLog(c Config) slog.Level {
	level, _ := c.Log.level() // Validate has parsed it once.
	return level
}

package gateway

import (
	"reflect"
	"slices"
)

// Reload applies cfg and reads the files that it names afresh. It closes the
// connections that are no longer allowed, and no others. On an error nothing
// changes.
//
// It applies Auth, Devices, Log, Pool, Presence but for its Sources, and each
// listener's certificates, origins and AllowAnonymous, and HTTP's certificate and
// hosts. Any other change takes a restart, and is logged as such.
func (g *Gateway) Reload(cfg Config) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	g.reloading.Lock()
	defer g.reloading.Unlock()
	next := reloadable(g.cfg, cfg)
	if err := next.Validate(); err != nil {
		return err
	}
	policy, err := loadPolicy(next)
	if err != nil {
		return err
	}
	if err := g.fleet.reconfigure(next); err != nil {
		return err
	}
	g.cfg = next
	g.gate.policy.Store(policy)
	g.broker.Recheck()
	if sections := differing(next, cfg); len(sections) > 0 {
		g.log.Warn("some changes take a restart", "in", sections)
	}
	g.log.Info("reloaded")
	g.setLevel(next.Log)
	return nil
}

func (g *Gateway) setLevel(cfg LogConfig) {
	level, _ := cfg.level() // validated
	g.level.Set(level)
}

// reloadable returns running with as much of wanted as a reload applies.
func reloadable(running, wanted Config) Config {
	next := running
	next.Auth, next.Devices, next.Log = wanted.Auth, wanted.Devices, wanted.Log
	next.Pool, next.Presence = wanted.Pool, wanted.Presence
	next.Presence.Sources = running.Presence.Sources
	if wanted.HTTP.Address == running.HTTP.Address && (wanted.HTTP.CertFile == "") == (running.HTTP.CertFile == "") {
		next.HTTP = wanted.HTTP
	}
	next.Listeners = slices.Clone(running.Listeners)
	unmatched := slices.Clone(wanted.Listeners)
	for i, l := range next.Listeners {
		j := slices.IndexFunc(unmatched, func(w Listener) bool { return w.Address == l.Address && w.kind() == l.kind() })
		if j >= 0 {
			next.Listeners[i] = unmatched[j]
			unmatched = slices.Delete(unmatched, j, j+1)
		}
	}
	return next
}

// differing names the sections in which two configs differ.
func differing(a, b Config) (sections []string) {
	for field, value := range reflect.ValueOf(a).Fields() {
		if !reflect.DeepEqual(value.Interface(), reflect.ValueOf(b).FieldByIndex(field.Index).Interface()) {
			sections = append(sections, field.Tag.Get("toml"))
		}
	}
	return sections
}

// reconfigure resizes the pool, and evaluates the devices whose strategy has
// changed. A new ttl or offline_grace applies from the next bind or loss.
func (f *fleet) reconfigure(cfg Config) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.stopped {
		return errStopping
	}
	if err := f.pool.Resize(f.poolConfig(cfg.Pool)); err != nil {
		return err
	}
	f.cfg = cfg
	now := f.timers.Now()
	for id, d := range f.devices {
		old := d.rule
		d.rule = f.ruleFor(id)
		if d.rule.Strategy != old.Strategy || d.rule.Timeout != old.Timeout || d.rule.URL != old.URL {
			d.silent = d.rule.Strategy == Heartbeat && d.heard+d.rule.Timeout <= now
			f.oweLocked(d, recheckEvent)
			f.scheduleLocked(d)
		}
	}
	f.feedPoolLocked()
	return nil
}

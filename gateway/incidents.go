package gateway

import (
	"fmt"

	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/incidents"
)

// openIncidents loads the incidents. It needs the records as the engine has corrected them.
func (p *parts) openIncidents() (err error) {
	cfg := incidents.Config{Store: p.store, Records: p.records, Calendar: p.calendar, Notifier: p.notifier, Log: p.log}
	if p.uplink != nil {
		cfg.Uplink = p.uplink.Status
	}
	p.incidents, err = incidents.Open(cfg, config.ForIncidents(p.cfg))
	if err != nil {
		return fmt.Errorf("restore incidents from %s: %w", p.cfg.Storage.Path, err)
	}
	p.notifier.ResolveOrphans(p.incidents.WillResolve)
	p.beforeEngine = append(p.beforeEngine, p.incidents.Close)
	return nil
}

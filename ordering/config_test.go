package ordering

import (
	"strings"
	"testing"
)

func TestInvalidConfigIsRefusedByName(t *testing.T) {
	p := newPool(t, DefaultConfig())
	for field, spoil := range map[string]func(*Config){
		"MinWorkers":       func(c *Config) { c.MinWorkers = 0 },
		"MaxWorkers":       func(c *Config) { c.MinWorkers = c.MaxWorkers + 1 },
		"MaxQueued":        func(c *Config) { c.MaxQueued = 0 },
		"MaxBlocked":       func(c *Config) { c.MaxBlocked = 0 },
		"MaxBlockedPerKey": func(c *Config) { c.MaxBlockedPerKey = -1 },
		"GrowAfter":        func(c *Config) { c.GrowAfter = -1 },
		"IdleTimeout":      func(c *Config) { c.IdleTimeout = 0 },
	} {
		cfg := DefaultConfig()
		spoil(&cfg)
		_, newErr := New(cfg, func(int, int) {})
		for _, err := range []error{cfg.Validate(), newErr, p.Resize(cfg)} {
			if err == nil || !strings.Contains(err.Error(), field+" is ") {
				t.Errorf("bad %s: got error %v", field, err)
			}
		}
	}
	wantStats(t, p, Stats{Workers: 4})
}

func TestNewNeedsRun(t *testing.T) {
	if _, err := New[int, int](DefaultConfig(), nil); err == nil {
		t.Error("New accepted a nil run")
	}
}

package timezone

import "testing"

func TestLoad(t *testing.T) {
	for name, want := range map[string]string{"": "UTC", "UTC": "UTC", "Europe/Berlin": "Europe/Berlin"} {
		if zone, err := Load(name); err != nil || zone.String() != want {
			t.Errorf("Load(%q) = %v, %v, want %s", name, zone, err, want)
		}
	}
	for _, name := range []string{"Local", "Berlin", "+02:00", "Europe", "../zoneinfo/UTC"} {
		if zone, err := Load(name); err == nil {
			t.Errorf("Load(%q) = %v, want an error", name, zone)
		}
	}
}

package records

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

// A census counts the records as they are committed.
type census struct {
	mu                         sync.Mutex
	total, reporting, flapping int
	// A retired device is counted in retired alone.
	listed, retired int
	// reasons counts the devices that are not reporting.
	reasons [wire.Reasons]int
	// lostByHub has an entry for each hub with a device that reads hub_lost.
	lostByHub map[string]lossTimes
	// behind counts the reporting devices by their hub, and by their parent.
	behind map[string]int
	// byOrigin has an entry for each remote and each site with a device.
	byOrigin map[wire.Origin]report.DeviceCounts
}

// lossTimes counts devices by the Unix second in which they were lost.
type lossTimes map[int64]int

func newCensus() *census {
	return &census{lostByHub: map[string]lossTimes{}, behind: map[string]int{}, byOrigin: map[wire.Origin]report.DeviceCounts{}}
}

// add counts a value of the records table or, with a sign of -1, takes it back.
func (c *census) add(value string, sign int) {
	r := decodeChecked(value)
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.Listing.Retired {
		c.retired += sign
		return
	}
	c.total += sign
	if r.Origin != (wire.Origin{}) {
		counts := c.byOrigin[r.Origin]
		counts.Count(r.Reporting, r.Reason, sign)
		c.byOrigin[r.Origin] = counts
		if counts.Devices == 0 {
			delete(c.byOrigin, r.Origin)
		}
	}
	if r.Listing.Listed {
		c.listed += sign
	}
	if r.Flapping {
		c.flapping += sign
	}
	if r.Reporting {
		c.reporting += sign
		c.addBehindLocked(r.Via, sign)
		if r.Listing.Parent != r.Via {
			c.addBehindLocked(r.Listing.Parent, sign)
		}
		return
	}
	c.reasons[r.Reason] += sign
	if r.Reason == wire.HubLost {
		c.addLostLocked(r.Via, r.since/1000, sign)
	}
}

func (c *census) addBehindLocked(above string, sign int) {
	if above == "" {
		return
	}
	c.behind[above] += sign
	if c.behind[above] == 0 {
		delete(c.behind, above)
	}
}

func (c *census) reportingBehind(id string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.behind[id]
}

func (c *census) addLostLocked(hub string, second int64, sign int) {
	times := c.lostByHub[hub]
	if times == nil {
		times = lossTimes{}
		c.lostByHub[hub] = times
	}
	times[second] += sign
	if times[second] == 0 {
		delete(times, second)
	}
	if len(times) == 0 {
		delete(c.lostByHub, hub)
	}
}

func (c *census) report() report.Census {
	c.mu.Lock()
	defer c.mu.Unlock()
	counts := report.Census{
		Total: c.total, Reporting: c.reporting, NotReporting: c.total - c.reporting,
		Flapping: c.flapping, Listed: c.listed, Retired: c.retired, Reasons: map[wire.Reason]int{},
	}
	for reason, n := range c.reasons {
		if n > 0 {
			counts.Reasons[wire.Reason(reason)] = n
		}
	}
	return counts
}

func (c *census) lostHubs() []report.Outage {
	outages := []report.Outage{}
	c.mu.Lock()
	for hub, times := range c.lostByHub {
		devices, latest := 0, int64(0)
		for second, n := range times {
			devices, latest = devices+n, max(latest, second)
		}
		outages = append(outages, report.Outage{Hub: hub, Devices: devices, Since: time.Unix(latest, 0).UTC()})
	}
	c.mu.Unlock()
	slices.SortFunc(outages, func(a, b report.Outage) int { return cmp.Or(b.Devices-a.Devices, strings.Compare(a.Hub, b.Hub)) })
	return outages
}

func (c *census) origins() map[wire.Origin]report.DeviceCounts {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.byOrigin)
}

package uptime

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"example.com/rollcall/gateway/internal/outages"
	"example.com/rollcall/internal/wire"
)

const (
	benchDevices = 100_000
	// Each day has this many outages, of a quarter of an hour on average.
	benchOutages = 10_000
	// The devices below this number go down on the first day, and stay so.
	benchDead = 500
)

// A fleet generates an archive through the code that a gateway runs.
type fleet struct {
	*rig
	ids    []string
	random *rand.Rand
}

func newFleet(b *testing.B) fleet {
	f := fleet{rig: newRig(b, date("2026-01-01")).open(), random: rand.New(rand.NewPCG(1, 2))}
	for i := range benchDevices {
		labels, err := wire.LabelsOf(map[string]string{"customer": fmt.Sprint("customer-", i%100)})
		must(b, err)
		f.ids = append(f.ids, fmt.Sprint("pump-", i))
		f.Put(wire.Record{Device: f.ids[i], Via: fmt.Sprint("hub-", i/500), Listing: wire.Listing{Labels: labels}})
	}
	for _, id := range f.ids[:benchDead] {
		f.Set(id, wire.Silent)
	}
	return f
}

func (f fleet) passDays(days int) {
	for range days {
		down := make([]string, 100)
		for i := range benchOutages + len(down) {
			if id := down[i%len(down)]; id != "" {
				f.Set(id, wire.Bound)
			}
			if i < benchOutages {
				down[i%len(down)] = f.ids[benchDead+f.random.IntN(benchDevices-benchDead)]
				f.Set(down[i%len(down)], wire.HubLost)
				f.Pass(24 * hour / benchOutages)
			}
		}
		f.Archive.View(outages.Choice{ID: "nobody"}) // This makes the archive catch up.
		f.Drop()
	}
}

// ownHeap returns the MB that the archive holds, by closing it and opening it again.
func (f fleet) ownHeap() float64 {
	heap := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.GC() // The spare buffers in a sync.Pool survive the first collection.
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc) / 1e6
	}
	f.Archive.Close()
	with := heap()
	f.Archive = nil
	without := heap()
	f.open()
	return with - without
}

// BenchmarkArchive asks an archive of 400 days of 100,000 devices, which takes a while to generate.
func BenchmarkArchive(b *testing.B) {
	f := newFleet(b)
	f.ownHeap() // From here on the archive has its own copies of the ids, as after any restart.
	f.passDays(40)
	after40 := f.ownHeap()
	f.passDays(360)
	after400 := f.ownHeap()

	list := func(name, id string, q outages.Listing) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				for page, err := range f.Outages(b.Context(), outages.Choice{ID: id, Match: everyDevice.Match}, q) {
					if err != nil || len(page.Outages) == 0 {
						b.Fatal(page, err)
					}
					break
				}
			}
		})
	}
	march := outages.Listing{From: date("2026-03-01"), To: date("2026-04-01"), Limit: 100}
	list("one device, last March", "pump-54321", march)
	list("one device, all 400 days", "pump-54321", outages.Listing{Limit: 100})
	list("one device that is still down, last March", "pump-7", march)
	list("all devices, the newest 100", "", outages.Listing{Limit: 100})
	for _, to := range []string{"2026-03-31", "2027-02-04"} {
		q := Query{From: date("2026-03-01"), To: date(to), Zone: zone(b, "Europe/Berlin"), Group: "customer"}
		b.Run("report from 2026-03-01 to "+to, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if u := f.report(q); len(u.Devices) != benchDevices || u.Fleet.Outages < 30*benchOutages {
					b.Fatal(len(u.Devices), u.Fleet)
				}
			}
		})
	}
	b.Run("trend of a day", func(b *testing.B) {
		for b.Loop() {
			_, err := f.Trend(b.Context(), everyDevice, 24*time.Hour)
			must(b, err)
		}
	})
	b.Run("size", func(b *testing.B) {
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(after40, "MB-heap-at-40-days")
		b.ReportMetric(after400, "MB-heap-at-400-days")
		b.ReportMetric(float64(f.Archive.Status().Bytes)/1e6, "MB-on-disk")
	})
}

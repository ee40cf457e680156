package e2e

import (
	"flag"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

var (
	siteCount   = flag.Int("sites", 0, "run this many gateways into a NATS cluster, and print what that takes")
	siteDevices = flag.Int("sites.devices", 5000, "the devices of each, besides its hub")
)

// A linkedSite is a gateway process with a link of its own.
type linkedSite struct {
	daemon
	name, config string
	wan          *wan
}

type linkedSites []linkedSite

// TestManySites is scripts/sites.
func TestManySites(t *testing.T) {
	if *siteCount == 0 {
		t.Skip("run by scripts/sites")
	}
	nodes := startCluster(t)
	var sites linkedSites
	for i := range *siteCount {
		s := linkedSite{name: fmt.Sprint("site-", i), wan: newWAN(t, nodes[i%len(nodes)].addr)}
		s.config = configPlus(t, "[[devices]]\nmatch = '*'\nttl = '24h'\n")
		s.daemon = serve(t, s.config)
		bindMany(t, s.Connect("hub"), "device-", *siteDevices, 0)
		sites = append(sites, s)
	}
	records := len(sites) * (*siteDevices + 1)
	sites.await(t, func(s linkedSite) bool { return len(s.records()) == *siteDevices+1 })
	cluster := []*process{nodes[0].process, nodes[1].process, nodes[2].process}
	idle := memoryOf(t, "VmRSS", cluster...)
	fmt.Printf("%d sites, %d records\n", len(sites), records)

	sites.measure(t, "first contact", records, func(s *linkedSite) {
		s.kill() // The leases keep the records as they are.
		mqtttest.WriteFile(t, s.config, fileText(t, s.config)+strings.Replace(uplinkTable("3.1.1", s.wan.addr), "plant", s.name, 1))
		s.daemon = serve(t, s.config)
	})
	sites.check(t, nodes)
	sites.measure(t, "every device changes", records-len(sites), func(s *linkedSite) {
		bindMany(t, s.Connect("hub"), "device-", *siteDevices, 1)
		linkedSites{*s}.await(t, func(s linkedSite) bool {
			r := s.report()
			return r.Pool.Running+r.Pool.Ready+r.Pool.Blocked+r.Storage.Backlog == 0
		})
	})
	sites.check(t, nodes)
	sites.await(t, func(s linkedSite) bool { return !s.checkpointTrails(nodes[0]) })
	for _, s := range sites {
		s.wan.cut()
	}
	sites.await(t, func(s linkedSite) bool { return !s.report().Uplink.Connected })
	sites.measure(t, "every link drops", 0, func(s *linkedSite) { s.wan.mend() })
	sites.check(t, nodes)

	var gateways []*process
	for _, s := range sites {
		gateways = append(gateways, s.process)
	}
	fmt.Printf("memory of a gateway: %.0f MB at its peak\n", memoryOf(t, "VmHWM", gateways...))
	fmt.Printf("memory of a NATS node: %.0f MB empty, %.0f MB at the end, %.0f MB at its peak\n",
		idle, memoryOf(t, "VmRSS", cluster...), memoryOf(t, "VmHWM", cluster...))
	fmt.Println("each time, every node had exactly the sites' records")
	sites.gather(t, nodes[0], records)
}

// gather starts one more gateway, which reads all the sites from the cluster.
func (sites linkedSites) gather(t *testing.T, node centre, records int) {
	config := configPlus(t, fmt.Sprintf("[presence]\nmax_devices = %d\n", records)+remoteTable("3.1.1", node.addr, "sites"))
	began := time.Now()
	d := serve(t, config)
	await := func(what string, ok func(report.Status) bool) {
		awaitSlowly(t, 15*time.Minute, func() string {
			if s := d.report(); !ok(s) {
				return fmt.Sprintf("the central gateway is stuck at %+v", s.Remotes[0])
			}
			return ""
		})
		fmt.Printf("%s: %.1f s\n", what, time.Since(began).Seconds())
		began = time.Now()
	}
	await("a central gateway has every site's devices", func(s report.Status) bool {
		return s.Devices.Reporting == records && s.Sites.Online == len(sites)
	})
	sites[0].kill()
	await("it shows a site that is killed", func(s report.Status) bool {
		return s.Devices.Reasons[wire.SiteLost] == records/len(sites) && s.Sites.Offline == 1
	})
	fmt.Printf("memory of the central gateway: %.0f MB at its peak\n", memoryOf(t, "VmHWM", d.process))
}

func (s linkedSite) checkpointTrails(c centre) bool {
	topic := "sites/" + s.name + "/checkpoint"
	var latest uint64
	for _, payload := range s.records() {
		latest = max(latest, mqtttest.Seq(payload))
	}
	return mqtttest.Seq(c.holds(topic)[topic]) < latest
}

func (sites linkedSites) await(t *testing.T, ok func(linkedSite) bool) {
	t.Helper()
	for _, s := range sites {
		awaitSlowly(t, 15*time.Minute, func() string {
			if ok(s) {
				return ""
			}
			return fmt.Sprintf("%s is stuck at %+v", s.name, s.report().Uplink)
		})
	}
}

func (sites linkedSites) traffic() (up, down int64) {
	for _, s := range sites {
		up, down = up+s.wan.up.Load(), down+s.wan.down.Load()
	}
	return up, down
}

// measure does something to each site, and waits until all have caught up.
func (sites linkedSites) measure(t *testing.T, what string, records int, do func(*linkedSite)) {
	began := time.Now()
	upBefore, downBefore := sites.traffic()
	for i := range sites {
		do(&sites[i])
	}
	sites.await(t, func(s linkedSite) bool { return linkIdle(*s.report().Uplink) })
	took := time.Since(began).Seconds()
	up, down := sites.traffic()
	up, down = up-upBefore, down-downBefore
	if n := int64(records); n > 0 {
		fmt.Printf("%s: %.1f s, %.0f records/s, %d bytes up and %d down per record\n", what, took, float64(n)/took, up/n, down/n)
	} else {
		fmt.Printf("%s: %.1f s, %d bytes up and %d down per site\n", what, took, up/int64(len(sites)), down/int64(len(sites)))
	}
}

func (sites linkedSites) check(t *testing.T, nodes []centre) {
	for _, s := range sites {
		want := s.records()
		for _, n := range nodes {
			awaitSlowly(t, time.Minute, func() string { return recordsDiffer(n.records(s.name), want) })
		}
	}
}

// memoryOf returns the mean of a field of /proc/<pid>/status, in MB.
func memoryOf(t *testing.T, field string, processes ...*process) (mean float64) {
	for _, p := range processes {
		status := fileText(t, fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
		kib, err := strconv.ParseFloat(regexp.MustCompile(field + `:\s*(\d+)`).FindStringSubmatch(status)[1], 64)
		noError(t, err)
		mean += kib * 1024 / 1e6 / float64(len(processes))
	}
	return mean
}

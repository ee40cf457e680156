// Bench measures the gateway beside Mosquitto on loopback, with one load
// generator for both, and prints medians and ratios. It needs Linux, and
// mosquitto on the PATH. Run it from the repository's root:
//
//	go run ./scripts/bench [-runs N] [scenario ...]
package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// A scenario measures some figures on a server that has just started.
type scenario struct {
	name   string
	run    func(*server)
	config string // added to the gateway's defaults
	alone  bool   // Mosquitto has nothing to compare
	long   bool   // is run only once
	named  bool   // is run only when asked for
}

var scenarios = []scenario{
	{name: "hubs", run: hubs},
	{name: "connect", run: connect},
	{name: "latency", run: latency},
	{name: "subscribers", run: subscribers},
	{name: "telemetry", run: telemetry},
	{name: "wildcards", run: wildcards},
	{name: "resume", run: resume, alone: true},
	{name: "users", run: deviceUsers, alone: true},
	{name: "broadcast", run: broadcast},
	{name: "firmware", run: firmware},
	{name: "backlog", run: backlog},
	{name: "chatter", run: chatter, alone: true},
	{name: "site", run: site("tcp"), alone: true, long: true},
	{name: "site-tls", run: site("tls"), alone: true, long: true},
	{name: "site-ws", run: site("ws"), alone: true, long: true},
	{name: "squeeze", run: squeeze("tcp"), config: squeezeConfig, alone: true, long: true},
	{name: "squeeze-tls", run: squeeze("tls"), config: squeezeConfig, alone: true, long: true},
	{name: "million", run: million, config: "presence.max_devices = 1_100_000", alone: true},
	{name: "roster", run: roster, config: "presence.max_devices = 1_100_000", alone: true},
	{name: "remote", run: remote, alone: true},
	{name: "writes", run: writes, alone: true},
	{name: "idle", run: idle, alone: true, long: true},
	{name: "wear", run: wear, alone: true, long: true},
	{name: "pool", run: pool, alone: true, long: true},
	{name: "churn", run: churn, alone: true, long: true, named: true},
}

// A bench is one invocation: where it works, and what it has found.
type bench struct {
	dir, binary string
	servers     []*server
	figures     []*figure
}

type figure struct {
	name, unit string
	samples    [2][]float64 // the gateway's samples, then Mosquitto's
}

func main() {
	runs := flag.Int("runs", 5, "how often each short scenario is run")
	dir := flag.String("dir", ".", "where the databases go; it should be on the disk to be measured")
	binary := flag.String("binary", "", "the gateway to measure, instead of building one")
	flag.Parse()
	if err := run(*runs, *dir, *binary, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// A failure ends the benchmark. It travels as a panic, so that scenarios read
// as what they measure.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// catch is deferred to turn a failure back into an error.
func catch(err *error) {
	switch p := recover().(type) {
	case nil:
	case failure:
		*err = p.error
	default:
		panic(p)
	}
}

func run(runs int, parent, binary string, names []string) (err error) {
	defer catch(&err)
	for _, name := range names {
		if !slices.ContainsFunc(scenarios, func(s scenario) bool { return s.name == name }) {
			return fmt.Errorf("no scenario is called %q", name)
		}
	}
	b := &bench{dir: must(filepath.Abs(must(os.MkdirTemp(parent, "bench-")))), binary: binary}
	defer os.RemoveAll(b.dir)
	defer b.stopServers()
	if b.binary == "" {
		b.binary = filepath.Join(b.dir, "rollcall")
		goTool("build", "-o", b.binary, "./cmd/rollcall")
	}
	for _, s := range scenarios {
		if slices.Contains(names, s.name) || len(names) == 0 && !s.named {
			b.measure(s, runs)
		}
	}
	b.print()
	return nil
}

func goTool(args ...string) string {
	cmd := exec.Command("go", args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	return string(must(cmd.Output()))
}

func (b *bench) measure(s scenario, runs int) {
	if s.long {
		runs = 1
	}
	start := time.Now()
	// The two servers take turns, so that a change in the machine's load hits both.
	for range runs {
		s.run(b.startGateway(s.config))
		b.stopServers()
		if !s.alone {
			s.run(b.startMosquitto())
			b.stopServers()
		}
	}
	fmt.Fprintf(os.Stderr, "%s took %.0f s\n", s.name, time.Since(start).Seconds())
}

// report adds a sample to a figure.
func (s *server) report(name string, value float64, unit string) {
	b := s.bench
	i := slices.IndexFunc(b.figures, func(f *figure) bool { return f.name == name })
	if i < 0 {
		i, b.figures = len(b.figures), append(b.figures, &figure{name: name, unit: unit})
	}
	samples := &b.figures[i].samples[0]
	if s.mosquitto {
		samples = &b.figures[i].samples[1]
	}
	*samples = append(*samples, value)
}

func median(samples []float64) float64 {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

func (b *bench) print() {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer w.Flush()
	fmt.Fprintln(w, "median of\tunit\trollcall\tmosquitto\tratio\trollcall's range")
	for _, f := range b.figures {
		ours, theirs := f.samples[0], f.samples[1]
		cells := []string{f.name, f.unit, number(median(ours)), "", "", number(slices.Min(ours)) + " to " + number(slices.Max(ours))}
		if len(theirs) > 0 {
			cells[3], cells[4] = number(median(theirs)), fmt.Sprintf("%.2f", median(ours)/median(theirs))
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
}

func number(x float64) string {
	if x >= 100 {
		return fmt.Sprintf("%.0f", x)
	}
	return fmt.Sprintf("%.3g", x)
}

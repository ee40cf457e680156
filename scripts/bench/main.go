// Bench measures the gateway beside Mosquitto on loopback, with one load
// generator for both, and prints medians and ratios. It needs Linux, and
// mosquitto on the PATH. Run it from the repository's root:
//
//	go run ./scripts/bench [-runs N] [-flashmq BINARY] [-baseline BINARY] [-profile FILE] [scenario ...]
package main

import (
	"errors"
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
	alone  bool   // no other broker has anything to compare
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
	// profile is the file for the gateway's CPU profile, or empty if none is wanted.
	profile string
	// contenders has the gateway first, and then what it is compared with.
	contenders []contender
	servers    []*server
	figures    []*figure
}

// A contender is a column of the results.
type contender struct {
	name  string
	peer  bool
	start func(config string) *server
}

type figure struct {
	name, unit string
	samples    [][]float64 // by contender
}

func main() {
	runs := flag.Int("runs", 5, "how often each short scenario is run")
	dir := flag.String("dir", ".", "where the databases go; it should be on the disk to be measured")
	binary := flag.String("binary", "", "the gateway to measure, instead of building one")
	flashMQ := flag.String("flashmq", "", "FlashMQ's binary, to measure it too")
	baseline := flag.String("baseline", "", "another gateway to measure too, such as the last release")
	profile := flag.String("profile", "", "a file for the gateway's CPU profile over all runs, which slows them")
	flag.Parse()
	b := newBench(*binary, *baseline, *flashMQ)
	b.profile = *profile
	if err := run(*runs, *dir, b, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func newBench(binary, baseline, flashMQ string) *bench {
	b := &bench{binary: binary}
	b.contenders = []contender{
		{"rollcall", false, b.startGateway},
		{"mosquitto", true, func(string) *server { return b.startMosquitto() }},
	}
	if flashMQ != "" {
		b.contenders = append(b.contenders, contender{"flashmq", true, func(string) *server { return b.startPeer(flashMQ, flashMQConfig) }})
	}
	if baseline != "" {
		b.contenders = append(b.contenders, contender{"baseline", false, func(config string) *server { return b.startBinary(baseline, config) }})
	}
	return b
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

func run(runs int, parent string, b *bench, names []string) (err error) {
	defer catch(&err)
	for _, name := range names {
		if !slices.ContainsFunc(scenarios, func(s scenario) bool { return s.name == name }) {
			return fmt.Errorf("no scenario is called %q", name)
		}
	}
	if b.profile != "" && b.binary != "" {
		return errors.New("-profile builds its own gateway, so it cannot go with -binary")
	}
	b.dir = must(filepath.Abs(must(os.MkdirTemp(parent, "bench-"))))
	defer os.RemoveAll(b.dir)
	defer b.stopServers()
	if b.binary == "" {
		b.build()
	}
	for _, s := range scenarios {
		if slices.Contains(names, s.name) || len(names) == 0 && !s.named {
			b.measure(s, runs)
		}
	}
	b.print()
	if b.profile != "" {
		b.mergeProfiles()
	}
	return nil
}

func (b *bench) build() {
	b.binary = filepath.Join(b.dir, "rollcall")
	args := []string{"build", "-o", b.binary}
	if b.profile != "" {
		args = append(args, "-tags=profile") // See cmd/rollcall/profile.go.
	}
	goTool(append(args, "./cmd/rollcall")...)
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
	// The servers take turns, so that a change in the machine's load hits them all.
	for range runs {
		for column, c := range b.contenders {
			if !c.peer || !s.alone {
				b.measureOnce(s, column)
			}
		}
	}
	fmt.Fprintf(os.Stderr, "%s took %.0f s\n", s.name, time.Since(start).Seconds())
}

// measureOnce keeps the figures that another server gave before it failed, as when it lost a message.
func (b *bench) measureOnce(s scenario, column int) {
	defer b.stopServers()
	c := b.contenders[column]
	err := func() (err error) {
		defer catch(&err)
		server := c.start(s.config)
		server.column = column
		s.run(server)
		return nil
	}()
	if err != nil && column > 0 {
		fmt.Fprintf(os.Stderr, "%s did not finish %s: %v\n", c.name, s.name, err)
		return
	}
	check(err)
}

// report adds a sample to a figure.
func (s *server) report(name string, value float64, unit string) {
	b := s.bench
	i := slices.IndexFunc(b.figures, func(f *figure) bool { return f.name == name })
	if i < 0 {
		i, b.figures = len(b.figures), append(b.figures, &figure{name, unit, make([][]float64, len(b.contenders))})
	}
	samples := &b.figures[i].samples[s.column]
	*samples = append(*samples, value)
}

func median(samples []float64) float64 {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

func (b *bench) print() {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer w.Flush()
	header := "median of	unit	rollcall	its range"
	for _, c := range b.contenders[1:] {
		header += "	" + c.name + "	ratio"
	}
	fmt.Fprintln(w, header)
	for _, f := range b.figures {
		ours := f.samples[0]
		cells := []string{f.name, f.unit, number(median(ours)), number(slices.Min(ours)) + " to " + number(slices.Max(ours))}
		for _, theirs := range f.samples[1:] {
			if len(theirs) == 0 {
				cells = append(cells, "", "")
			} else {
				cells = append(cells, number(median(theirs)), fmt.Sprintf("%.2f", median(ours)/median(theirs)))
			}
		}
		fmt.Fprintln(w, strings.Join(cells, "	"))
	}
}

func number(x float64) string {
	if x >= 100 {
		return fmt.Sprintf("%.0f", x)
	}
	return fmt.Sprintf("%.3g", x)
}

// Powercut cuts the power of a virtual machine in which the gateway is under load, boots it
// again, and holds what comes back to what clients saw before. It exits with status 1 if a
// promise was broken. It needs Debian with qemu-system-x86, cpio and e2fsprogs, and downloads
// Debian's kernel and busybox without installing them. Run it from the repository's root:
//
//	go run ./scripts/powercut [-cuts N] [-binary FILE] [-lie 4s]
//
// Killing qemu loses the guest's memory, but no write that has reached an image file, whatever
// the cache mode. So this program is the disk, and also loses writes that were not flushed.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

//go:embed guest.sh
var guestScript string

// damage matches what the gateway and the kernel say of files that did not survive.
var damage = regexp.MustCompile(`database was|seq file was|dropped a stored|level=ERROR|EXT4-fs error`)

// A trial is one invocation: a disk that goes through all the cuts, and what was found.
type trial struct {
	dir     string
	disk    *disk
	witness *witness

	cuts, cutsWithLoss, sectorsLost int
}

func main() {
	cuts := flag.Int("cuts", 5, "how often the power is cut")
	binary := flag.String("binary", "", "a static linux/amd64 gateway to test, instead of building one")
	lie := flag.Duration("lie", 0, "have the disk lose flushed writes of up to this age, to show that the check can fail")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *cuts, *binary, *lie)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "powercut:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, cuts int, binary string, lie time.Duration) error {
	dir, err := os.MkdirTemp("", "powercut-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	image, err := buildGuest(dir, binary)
	if err != nil {
		return fmt.Errorf("build the guest: %w", err)
	}
	t := &trial{dir: dir, disk: &disk{data: image, lie: lie}, witness: newWitness()}
	defer t.report()
	for i := range cuts + 1 {
		if err := t.runOnce(ctx, i == cuts); err != nil {
			return fmt.Errorf("after %d cuts: %w", i, err)
		}
	}
	if len(t.witness.broken) > 0 {
		return errors.New("promises were broken")
	}
	return nil
}

// buildGuest returns the content of the empty disk.
func buildGuest(dir, binary string) (image []byte, err error) {
	if binary == "" {
		binary = filepath.Join(dir, "rollcall")
		build := exec.Command("go", "build", "-o", binary, "./cmd/rollcall")
		build.Env = append(build.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH=amd64")
		if out, err := build.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("%w\n%s", err, out)
		}
	}
	binary, err = filepath.Abs(binary)
	if err != nil {
		return nil, err
	}
	script := exec.Command("sh", "-c", guestScript, "guest.sh", binary)
	script.Dir = dir
	if out, err := script.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w\n%s", err, out)
	}
	return os.ReadFile(filepath.Join(dir, "disk"))
}

// runOnce boots the machine and checks it. Unless this is the last run, it then loads it and cuts the power.
func (t *trial) runOnce(ctx context.Context, last bool) error {
	m, err := boot(t.dir, t.disk)
	if err != nil {
		return err
	}
	c := &clients{address: m.address, witness: t.witness}
	ctx, cancel := context.WithCancel(ctx)
	var load sync.WaitGroup
	err = t.check(ctx, c)
	if err == nil && !last {
		err = c.load(ctx, &load)
		time.Sleep(2*mayLose + rand.N(2*mayLose))
		// A random moment seldom falls within a commit, so every other cut is aimed at one.
		if t.cuts%2 == 0 {
			m.haltDiskInFlush()
		}
	}
	cutAt := time.Now()
	m.kill()
	cancel()
	load.Wait()
	c.close()
	t.witness.cut(cutAt)
	t.readConsole(m.console)
	if err != nil || last {
		return err
	}

	lost := t.disk.cut()
	t.cuts, t.cutsWithLoss, t.sectorsLost = t.cuts+1, t.cutsWithLoss+min(lost, 1), t.sectorsLost+lost
	fmt.Printf("cut %d lost %d cached sectors\n", t.cuts, lost)
	return nil
}

func (t *trial) check(ctx context.Context, c *clients) error {
	if err := c.watch(ctx); err != nil {
		return err
	}
	resumed, err := c.emptyQueue(ctx)
	if err != nil {
		return err
	}
	if !resumed && t.cuts > 0 {
		t.witness.fail("the persistent session was lost", sessionID)
	}
	for start := time.Now(); !t.witness.allBack() && time.Since(start) < patience; {
		time.Sleep(50 * time.Millisecond)
	}
	t.witness.judge()
	return nil
}

func (t *trial) readConsole(lines []string) {
	for _, line := range lines {
		switch {
		case damage.MatchString(line):
			t.witness.fail("a file was damaged", line)
		case strings.Contains(line, "level=WARN"), t.cuts == 0 && strings.HasPrefix(line, "guest:"):
			fmt.Println(line)
		}
	}
}

func (t *trial) report() {
	o := t.witness.outcome
	fmt.Printf("\n%d cuts, of which %d lost %d cached sectors\n", t.cuts, t.cutsWithLoss, t.sectorsLost)
	fmt.Printf("records:  %d seen, %d compared after a cut\n", o.recordsSeen, o.recordsChecked)
	fmt.Printf("retained: %d seen, %d compared after a cut; the oldest that was lost was %v old\n", o.statesSeen, o.statesChecked, o.oldestStateLost)
	fmt.Printf("queued:   %d acknowledged, %d delivered after a cut, %d again, %d lost; the oldest that was lost was %v old\n",
		o.queuedAcked, o.queuedChecked, o.queuedAgain, o.queuedLost, o.oldestQueuedLost)
	for _, kind := range slices.Sorted(maps.Keys(o.broken)) {
		fmt.Printf("BROKEN %d times: %s\n", o.broken[kind], kind)
	}
}

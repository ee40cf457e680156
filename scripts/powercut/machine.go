package main

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// bootTimeout is long, since the processor is emulated.
const bootTimeout = 5 * time.Minute

// A machine is one run of the guest, from its boot to its cut.
type machine struct {
	address string // address is the port on loopback that leads to the gateway.
	qemu    *exec.Cmd
	nbd     net.Listener
	halt    chan struct{}
	running sync.WaitGroup

	// console holds the guest's output. It may be read after kill.
	console []string
}

// boot starts the guest that guest.sh built in dir, and returns once the gateway serves.
func boot(dir string, d *disk) (*machine, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	m := &machine{address: free.Addr().String(), halt: make(chan struct{})}
	if err := free.Close(); err != nil {
		return nil, err
	}
	m.qemu = exec.Command("qemu-system-x86_64",
		"-accel", "tcg", "-cpu", "qemu64,+rdrand", "-m", "512", "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot",
		"-kernel", "vmlinuz", "-initrd", "initramfs", "-append", "console=ttyS0 quiet panic=-1",
		// With this cache mode the guest sees a write cache, and qemu passes on each write and each flush.
		"-drive", "file=nbd:unix:nbd,format=raw,if=virtio,cache=writeback",
		"-nic", "user,model=virtio-net-pci,restrict=on,hostfwd=tcp:"+m.address+"-:1883")
	m.qemu.Dir = dir
	output, err := m.qemu.StdoutPipe()
	if err != nil {
		return nil, err
	}
	m.qemu.Stderr = m.qemu.Stdout
	m.nbd, err = net.Listen("unix", filepath.Join(dir, "nbd"))
	if err != nil {
		return nil, err
	}
	if err := m.qemu.Start(); err != nil {
		return nil, errors.Join(err, m.nbd.Close())
	}
	m.running.Go(func() {
		if conn, err := m.nbd.Accept(); err == nil {
			defer conn.Close()
			_ = serveNBD(conn, d, m.halt) // It ends in an error when qemu is killed.
		}
	})

	defer time.AfterFunc(bootTimeout, func() { _ = m.qemu.Process.Kill() }).Stop()
	lines := bufio.NewScanner(output)
	for lines.Scan() {
		m.console = append(m.console, lines.Text())
		if strings.Contains(lines.Text(), "msg=listening") {
			m.running.Go(func() {
				for lines.Scan() {
					m.console = append(m.console, lines.Text())
				}
			})
			return m, nil
		}
	}
	m.kill()
	return nil, fmt.Errorf("the gateway did not start:\n%s", strings.Join(m.console, "\n"))
}

// haltDiskInFlush returns when the disk has stopped at the next flush, which is when its cache
// holds the most. It gives up if none comes.
func (m *machine) haltDiskInFlush() {
	select {
	case m.halt <- struct{}{}:
	case <-time.After(mayLose):
	}
}

// kill stops the machine at once, and returns when its disk is no longer in use.
func (m *machine) kill() {
	_ = m.qemu.Process.Kill() // It may have exited already.
	_ = m.nbd.Close()
	m.running.Wait()
	_ = m.qemu.Wait() // This reports the kill.
}

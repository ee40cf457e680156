package e2e

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"example.com/rollcall/internal/mqtttest"
)

func TestSystemdHearsOfEachState(t *testing.T) {
	t.Parallel()
	path := filepath.Join(buildDir, "notify") // This path is short enough for a socket's name.
	socket, err := net.ListenPacket("unixgram", path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = socket.Close(), os.Remove(path) }()
	cmd := exec.Command(binary(t), "serve", "--config", newConfig(t))
	cmd.Env = append(os.Environ(), "NOTIFY_SOCKET="+path, "WATCHDOG_USEC=100000", "WATCHDOG_PID=")
	p := spawn(t, cmd)

	const alive = "WATCHDOG=1"
	expect := func(want string) {
		t.Helper()
		_ = socket.SetReadDeadline(time.Now().Add(mqtttest.Patience))
		for buf := make([]byte, 256); ; {
			n, _, err := socket.ReadFrom(buf)
			if got := string(buf[:n]); got == want {
				return
			} else if got != alive {
				t.Fatalf("got %q and %v, want %q", got, err, want)
			}
		}
	}
	expect("READY=1")
	expect(alive)
	_ = cmd.Process.Signal(syscall.SIGHUP)
	expect("RELOADING=1")
	expect("READY=1")
	_ = cmd.Process.Signal(syscall.SIGTERM)
	expect("STOPPING=1")
	mqtttest.Equal(t, "exit status", p.wait(), 0)
}

func TestSecondSignalEndsAStopThatWaits(t *testing.T) {
	t.Parallel()
	d := serve(t, newConfig(t))
	// It acknowledges nothing, so the stop waits for it.
	w := mqtttest.Watch(t, d.Addr, mqtttest.Options{ManualAcks: true})
	d.Connect(pump)
	w.Expect(pump, online(""))
	_ = d.cmd.Process.Signal(syscall.SIGTERM)
	_ = d.cmd.Process.Signal(syscall.SIGINT)
	mqtttest.Equal(t, "exit status", d.wait(), 1)
}

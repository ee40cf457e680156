package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"sync"
	"testing"
	"time"

	"example.com/rollcall/internal/mqtttest"
)

// A process is a program that a test started. It is killed when the test ends.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	stderr *logBuffer
	exited chan struct{}
}

func spawn(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{t: t, cmd: cmd, stderr: newLog(t), exited: make(chan struct{})}
	cmd.Stderr = p.stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // wait reads the status
	}()
	t.Cleanup(p.kill)
	return p
}

// kill is kill -9.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have exited
	<-p.exited
}

// wait returns the exit status.
func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(mqtttest.Patience):
		p.t.Fatalf("%v is still running", p.cmd.Args)
	}
	return p.cmd.ProcessState.ExitCode()
}

var buildBinary = sync.OnceValues(func() (string, error) {
	const source = "../cmd/rollcall"
	// The test cache knows only the files that the test itself looks at.
	if _, err := os.ReadDir(source); err != nil {
		return "", err
	}
	path := filepath.Join(buildDir, "rollcall")
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", path, source).CombinedOutput(); err != nil {
		return "", fmt.Errorf("build rollcall: %w\n%s", err, out)
	}
	return path, nil
})

// writeConfig writes a gateway.toml to dir, with the database beside it.
func writeConfig(t *testing.T, dir, address string) string {
	t.Helper()
	path := filepath.Join(dir, "gateway.toml")
	text := fmt.Sprintf("[[listeners]]\naddress = %q\n\n[http]\naddress = \"127.0.0.1:0\"\n\n[storage]\npath = \"presence.db\"\n", address)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func newConfig(t *testing.T) string {
	t.Helper()
	return writeConfig(t, t.TempDir(), "127.0.0.1:0")
}

// spawnServe runs "rollcall serve", which may fail to start.
func spawnServe(t *testing.T, config string) *process {
	t.Helper()
	binary, err := buildBinary()
	if err != nil {
		t.Fatal(err)
	}
	return spawn(t, exec.Command(binary, "serve", "--config", config))
}

// A daemon is the built binary, serving.
type daemon struct {
	endpoint
	*process
}

var listening = regexp.MustCompile(`msg=listening type=tcp address=(127\.0\.0\.1:\d+)\s`)

func serve(t *testing.T, config string) daemon {
	t.Helper()
	p := spawnServe(t, config)
	var match []string
	mqtttest.Eventually(t, "the gateway to listen", func() bool {
		select {
		case <-p.exited:
			t.Fatalf("the gateway exited with status %d", p.wait())
		default:
		}
		match = listening.FindStringSubmatch(p.stderr.String())
		return match != nil
	})
	return daemon{endpoint{t, match[1]}, p}
}

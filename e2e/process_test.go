package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
)

// A process is a program that a test started. It is killed when the test ends.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	stderr *mqtttest.Log
	exited chan struct{}
}

func spawn(t *testing.T, cmd *exec.Cmd) *process {
	skipIfShort(t, "runs another program")
	t.Helper()
	p := &process{t: t, cmd: cmd, stderr: mqtttest.NewLog(t), exited: make(chan struct{})}
	cmd.Stderr = p.stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // The method wait reads the exit status.
	}()
	t.Cleanup(p.kill)
	return p
}

// kill is kill -9.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // The process may have exited already.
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

// binary returns the path of the command, which it builds once.
func binary(t *testing.T) string {
	t.Helper()
	skipIfShort(t, "builds the command")
	path, err := buildBinary()
	noError(t, err)
	return path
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
	return mqtttest.WriteFile(t, path, text)
}

func newConfig(t *testing.T) string {
	t.Helper()
	return writeConfig(t, t.TempDir(), "127.0.0.1:0")
}

// configPlus is [newConfig] with more tables.
func configPlus(t *testing.T, tables string) string {
	t.Helper()
	path := newConfig(t)
	return mqtttest.WriteFile(t, path, fileText(t, path)+tables)
}

// spawnServe runs "rollcall serve", which may fail to start.
func spawnServe(t *testing.T, config string) *process {
	t.Helper()
	return spawn(t, exec.Command(binary(t), "serve", "--config", config))
}

// A daemon is the built binary, serving.
type daemon struct {
	endpoint
	*process
}

var listening = regexp.MustCompile(`msg=listening type=tcp address=(127\.0\.0\.1:\d+)\s`)

func serve(t *testing.T, config string) daemon {
	t.Helper()
	return awaitServing(t, spawnServe(t, config))
}

// awaitServing is [serve] for a gateway that was started in some other way.
func awaitServing(t *testing.T, p *process) daemon {
	t.Helper()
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
	return daemon{endpointAt(t, match[1]), p}
}

var servingHTTP = regexp.MustCompile(`url=(http://127\.0\.0\.1:\d+)\s`)

func (d daemon) httpURL() string {
	d.T.Helper()
	var match []string
	mqtttest.Eventually(d.T, "the gateway to serve HTTP", func() bool {
		match = servingHTTP.FindStringSubmatch(d.stderr.String())
		return match != nil
	})
	return match[1]
}

// fetch returns the status and the body of an HTTP GET. It logs in as root, in case there are logins.
func (d daemon) fetch(path string) (int, string) {
	t := d.T
	t.Helper()
	web := http.Client{Timeout: mqtttest.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := web.Get(strings.Replace(d.httpURL(), "//", "//root:"+mqtttest.PasswordOf("root")+"@", 1) + path)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return resp.StatusCode, string(body)
}

func (d daemon) report() (s report.Status) {
	d.T.Helper()
	code, body := d.fetch("/api/v1/status")
	if code != http.StatusOK || json.Unmarshal([]byte(body), &s) != nil {
		d.T.Fatalf("the status is %d %s", code, body)
	}
	return s
}

func (d daemon) expectLogged(texts ...string) {
	d.T.Helper()
	for _, text := range texts {
		mqtttest.Eventually(d.T, "the log to say "+text, func() bool { return strings.Contains(d.stderr.String(), text) })
	}
}

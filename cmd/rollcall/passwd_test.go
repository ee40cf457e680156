package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/rollcall/internal/accounts"
	"example.com/rollcall/internal/mqtttest"
)

// pipeStdin makes standard input a pipe, and returns its other end.
func pipeStdin(t *testing.T) *os.File {
	t.Helper()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	old := os.Stdin
	os.Stdin = r
	t.Cleanup(func() {
		os.Stdin = old
		w.Close()
		r.Close()
	})
	return w
}

func passwd(t *testing.T, input string, args ...string) *process {
	t.Helper()
	w := pipeStdin(t)
	fmt.Fprint(w, input)
	w.Close()
	return start(t, append([]string{"passwd"}, args...)...)
}

func passwordWorks(t *testing.T, file, user, password string) bool {
	t.Helper()
	policy, err := accounts.Load(accounts.Roles, file, "", nil)
	if err != nil {
		t.Fatal(err)
	}
	_, err = accounts.NewChecker().Verify(t.Context(), policy, user, []byte(password), "")
	return err == nil
}

func TestPasswdAddsChangesAndRemoves(t *testing.T) {
	file := filepath.Join(t.TempDir(), "passwords")
	passwd(t, "old\n", "d1", "--file", file).exits(t, 0, `Added user "d1"`)
	for _, input := range []string{" new \n", " new \r\nmore\n", " new ", "\uFEFF new \r\n"} {
		passwd(t, input, "d1", "--file", file).exits(t, 0, "SIGHUP")
		if !passwordWorks(t, file, "d1", " new ") || passwordWorks(t, file, "d1", "old") {
			t.Errorf("input %q set another password", input)
		}
	}
	passwd(t, "", "d1", "--delete", "--file", file).exits(t, 0, `Removed user "d1"`)
	if passwordWorks(t, file, "d1", " new ") {
		t.Error("the user is still there")
	}
}

func TestPasswdFindsTheFileInTheConfig(t *testing.T) {
	dir := t.TempDir()
	config := filepath.Join(dir, "gateway.toml")
	if err := os.WriteFile(config, []byte("[auth]\npassword_file = \"passwords\"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	passwd(t, "pw\n", "d1", "--config", config).exits(t, 0, "Added")
	if !passwordWorks(t, filepath.Join(dir, "passwords"), "d1", "pw") {
		t.Error("the password is not in the config's file")
	}
}

func TestPasswdRefusals(t *testing.T) {
	t.Chdir(t.TempDir())
	passwd(t, "pw\n", "d1").exits(t, exitFailure, "auth.password_file")
	passwd(t, "", "d1", "pw", "--file", "f").exits(t, exitUsage, "unexpected argument")
	passwd(t, "pw\n", "d1", "--file", "f", "--config", "c").exits(t, exitUsage, "not both")
	passwd(t, "\n", "d1", "--file", "f").exits(t, exitFailure, "standard input has none")
	passwd(t, "pw\n", "d:1", "--file", "f").exits(t, exitFailure, "colon")
	passwd(t, "", "d1", "--delete", "--file", "f").exits(t, exitFailure, `no user "d1"`)

	pipeStdin(t)
	waiting := start(t, "passwd", "d1", "--file", "f")
	waiting.interrupt()
	waiting.exits(t, exitFailure, "interrupted")

	if _, err := os.Stat("f"); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a refused command made the file (%v)", err)
	}
}

func TestMosquittoAcceptsWhatPasswdWrites(t *testing.T) {
	if _, err := exec.LookPath("mosquitto"); err != nil {
		t.Skip("mosquitto is not installed; it comes with the package mosquitto")
	}
	t.Chdir(t.TempDir()) // a socket's path must be short
	passwd(t, "pä ss\n", "pump 1", "--file", "passwords").exits(t, 0, "Added")
	// Mosquitto, when started by root, would change to a user who cannot read the file.
	config := []string{"user root", "listener 0 socket", "allow_anonymous false", "password_file passwords", ""}
	if err := os.WriteFile("conf", []byte(strings.Join(config, "\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	var log output
	server := exec.CommandContext(t.Context(), "mosquitto", "-c", "conf")
	server.Stderr = &log
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	log.await(t, "running")

	o := mqtttest.Options{User: "pump 1", Password: []byte("pä ss"), Dial: func(path string) (net.Conn, error) { return net.Dial("unix", path) }}
	mqtttest.Connect(t, "socket", o).Disconnect()
	o.Password = []byte("wrong")
	mqtttest.Refused(t, "socket", o)
}

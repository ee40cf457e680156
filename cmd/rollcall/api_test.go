package main

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/accounts"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

// hostile is an id that would clear a terminal, and run in a spreadsheet.
const hostile = "=1+1\x1b[2J\u202e/."

// A plant is a running gateway with one device up, and a hub that has taken two with it.
type plant struct {
	*gateway.Gateway
	t       *testing.T
	config  string
	watcher *mqtttest.Watcher
}

func openPlant(t *testing.T, dir, settings string) *plant {
	t.Helper()
	p := &plant{t: t, config: filepath.Join(dir, "gateway.toml")}
	const format = "%s\nhttp.address = %q\n[[listeners]]\naddress = %q\nallow_anonymous = true"
	writeFile(t, p.config, fmt.Sprintf(format, settings, anyPort, anyPort))
	cfg, err := gateway.LoadConfig(p.config)
	if err == nil {
		p.Gateway, err = gateway.Start(cfg, slog.New(slog.DiscardHandler))
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Close() })
	writeFile(t, p.config, fmt.Sprintf(format, settings, p.HTTPAddr(), p.Addrs()[0]))
	p.watcher = mqtttest.Watch(t, p.Addrs()[0].String(), mqtttest.Options{})
	return p
}

func newPlant(t *testing.T) *plant {
	p := openPlant(t, t.TempDir(), "")
	address := p.Addrs()[0].String()
	mqtttest.Connect(t, address, mqtttest.Options{ID: "pump"})
	hub := mqtttest.Connect(t, address, mqtttest.Options{ID: "hub"})
	for _, id := range []string{"..", hostile} {
		hub.Publish(mqtttest.Message{Topic: wire.DeviceTopic(id, wire.VerbBind), QoS: 1})
	}
	hub.Reset()
	p.watcher.Await("pump", mqtttest.Online(""))
	p.watcher.Await("hub", mqtttest.Offline(wire.ConnectionLost, ""))
	p.watcher.Await("..", mqtttest.Offline(wire.HubLost, "hub"))
	p.watcher.Await(hostile, mqtttest.Offline(wire.HubLost, "hub"))
	return p
}

// says runs a command against the plant, and returns its standard output.
func (p *plant) says(status int, text string, args ...string) string {
	p.t.Helper()
	cmd := start(p.t, append(args, "--config", p.config)...)
	cmd.exits(p.t, status, text)
	if said := cmd.out.String() + cmd.err.String(); strings.ContainsAny(said, "\x1b\u202e") {
		p.t.Errorf("%q let a control character through: %q", args, said)
	}
	return cmd.out.String()
}

func decode[T any](t *testing.T, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return v
}

func TestOperatorsQuestionsTakeOneCommand(t *testing.T) {
	t.Parallel()
	p := newPlant(t)
	p.says(0, "1 reporting, 3 not", "status")
	p.says(0, "hub with 2 of its devices", "status")
	p.says(0, "has room", "status")
	if down := p.says(0, `=1+1\u001b[2J\u202e/.  not reporting`, "devices", "--down"); strings.Contains(down, "pump") {
		t.Errorf("a reporting device is listed as down:\n%s", down)
	}
	p.says(0, `The connection of its hub "hub" ended.`, "show", hostile)
	p.says(0, ".. is not reporting", "show", "..")
	p.says(0, "direct, by client pump", "show", "pump")
	p.says(0, `'=1+1\u001b`, "uptime", "--csv")
	p.says(exitFailure, "no such device", "uptime", "valve")
	p.says(0, "(together)", "uptime", "--month", "last")
	p.says(0, "LONGEST  DEVICES", "uptime", "--group", "line", "--detail", "--tz", "Asia/Tokyo")
	p.says(exitFailure, "IANA", "uptime", "--tz", "Tokyo")
	p.says(0, "still down", "outages", hostile, "--month", "this")
	p.says(0, ",hub_lost,hub,1", "outages", "--csv")

	page := decode[report.Page](t, p.says(0, "", "devices", "--hub", "hub", "--match", "=*", "--json"))
	if len(page.Devices) != 1 || page.Devices[0].Device != hostile {
		t.Errorf("got %+v, want just %q", page, hostile)
	}
}

func TestDevicesReadsEveryPage(t *testing.T) {
	if testing.Short() {
		t.Skip("it binds more than a page of devices")
	}
	t.Parallel()
	const n = 10_500
	p := openPlant(t, t.TempDir(), "")
	tool := mqtttest.Connect(t, p.Addrs()[0].String(), mqtttest.Options{})
	if err := tool.Pipeline(n, func(i int) mqtttest.Message {
		return mqtttest.Message{Topic: wire.DeviceTopic(fmt.Sprint(i), wire.VerbBind)}
	}); err != nil {
		t.Fatal(err)
	}
	mqtttest.Eventually(t, "every record", func() bool { return len(p.watcher.Devices()) == n })
	if got := len(decode[report.Page](t, p.says(0, "", "devices", "--json")).Devices); got != n {
		t.Errorf("got %d devices, want %d", got, n)
	}
}

func TestForget(t *testing.T) {
	t.Parallel()
	p := newPlant(t)
	p.says(exitFailure, "is bound", "forget", "pump")
	p.says(0, "Forgot ...", "forget", "..")
	p.says(exitFailure, "no such device", "show", "..")
	p.says(exitFailure, "no device matches", "forget", "--match", "valve-*")
	p.says(0, "Forgot 2; kept 1", "forget", "--match", "*")
	p.watcher.Await(hostile, mqtttest.State{Deleted: true})
	p.says(exitUsage, "either a device id or --match", "forget")
}

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	p := newPlant(t)
	dir := filepath.Dir(p.config)
	backup := filepath.Join(dir, "backup.zip")
	p.says(exitFailure, "is no backup", "backup", p.config)
	for range 2 {
		p.says(0, "Wrote", "backup", backup)
	}
	p.says(0, "Forgot", "forget", "hub")
	last := decode[report.Status](t, p.says(0, "", "status", "--json")).Storage.Seq
	p.says(exitFailure, "stop it first", "restore", backup)
	if err := p.Close(); err != nil {
		t.Fatal(err)
	}
	p.says(exitFailure, "no gateway is running", "status")

	whole, err := os.ReadFile(backup)
	if err != nil {
		t.Fatal(err)
	}
	broken := filepath.Join(dir, "broken.zip")
	writeFile(t, broken, string(whole[:len(whole)/2]))
	p.says(exitFailure, "not a whole backup", "restore", broken)
	whole[100] ^= 1
	writeFile(t, broken, string(whole))
	p.says(exitFailure, "broken.zip", "restore", broken)
	for range 2 {
		p.says(0, "Restored", "restore", backup)
	}
	if kept, _ := filepath.Glob(filepath.Join(dir, "data", "*.before-restore-*")); len(kept) != 2 {
		t.Errorf("two restores kept %q", kept)
	}

	p = openPlant(t, dir, "")
	p.watcher.Expect("pump", mqtttest.Offline(wire.Restart, ""))
	if r := p.watcher.Expect("hub", mqtttest.Offline(wire.ConnectionLost, "")); r.Seq <= last {
		t.Errorf("a restored record has seq %d, after %d", r.Seq, last)
	}
}

func TestAPICommandsLogIn(t *testing.T) {
	dir := t.TempDir()
	if _, err := accounts.SetPassword(filepath.Join(dir, "passwords"), "ann", []byte("secret")); err != nil {
		t.Fatal(err)
	}
	p := openPlant(t, dir, "auth = {password_file = 'passwords', users = [{match = 'ann', role = 'observer'}]}")
	p.says(exitFailure, "pass --user", "status")
	t.Setenv(passwordVariable, "wrong")
	p.says(exitFailure, "wrong user name or password", "status", "--user", "ann")
	t.Setenv(passwordVariable, "secret")
	p.says(0, "0 reporting", "status", "--user", "ann")
	p.says(exitFailure, "admin", "forget", "pump", "--user", "ann")
}

package e2e

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"example.com/rollcall/internal/accounts"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

// guardedConfig returns a config file with passwords, and the password file.
func guardedConfig(t *testing.T) (config, passwords string) {
	t.Helper()
	config = newConfig(t)
	mqtttest.WriteFile(t, config, fileText(t, config)+"\n[auth]\npassword_file = 'passwords'\n[[auth.users]]\nmatch = 'viewer'\nrole = 'observer'\n")
	return config, mqtttest.WriteFile(t, filepath.Join(filepath.Dir(config), "passwords"), mqtttest.PasswordLines(knownUsers...))
}

// expectPeakUnder checks the most memory that the process has ever had resident.
func (p *process) expectPeakUnder(mib int) {
	p.t.Helper()
	status := fileText(p.t, fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	match := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindStringSubmatch(status)
	if match == nil {
		p.t.Fatal("the process has ended")
	}
	kib, _ := strconv.Atoi(match[1])
	p.t.Logf("peak memory: %d MiB", kib>>10)
	if kib>>10 >= mib {
		p.t.Errorf("want under %d MiB", mib)
	}
}

// needDescriptors skips a test that opens more sockets than the system allows.
func needDescriptors(t *testing.T, n uint64) {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil || limit.Cur < n+500 {
		t.Skipf("needs %d open files", n+500)
	}
}

// A bystander is a device and a subscriber that trouble must not touch.
type bystander struct {
	t       *testing.T
	device  *mqtttest.Client
	watcher *mqtttest.Watcher
	changes int
}

func (e endpoint) bystander() *bystander {
	e.T.Helper()
	b := &bystander{t: e.T, device: e.ConnectWith(mqtttest.As("pump-2")), watcher: mqtttest.Watch(e.T, e.Addr, mqtttest.AsClient("viewer", ""))}
	b.watcher.Expect("pump-2", online(""))
	return b
}

// expectServed checks that a change is stored and delivered, and was the only one.
func (b *bystander) expectServed() {
	b.t.Helper()
	b.changes++
	b.device.Bind("pump-2", mqtttest.Carrying(mqtttest.Numbered(b.changes)))
	b.watcher.Expect("pump-2", online("").With(mqtttest.Numbered(b.changes)))
}

func TestSIGHUP(t *testing.T) {
	t.Parallel()
	config, passwords := guardedConfig(t)
	d := serve(t, config)
	hangUp := func(answer string) {
		t.Helper()
		if err := d.cmd.Process.Signal(syscall.SIGHUP); err != nil {
			t.Fatal(err)
		}
		d.stderr.ExpectText(t, answer)
	}
	b, c := d.bystander(), d.ConnectWith(mqtttest.As("pump-1"))

	good := fileText(t, config)
	mqtttest.WriteFile(t, passwords, mqtttest.PasswordLines("pump-2", "pump-3", "viewer"))
	mqtttest.WriteFile(t, config, good+"rol = 'admin'\n")
	hangUp(`did you mean \"role\"`)
	d.stderr.ExpectText(t, "the old settings stay")
	c.ExpectAlive()
	d.ExpectRefused(mqtttest.As("pump-3"), mqtttest.CodeBadLogin)

	mqtttest.WriteFile(t, config, good)
	hangUp("msg=reloaded")
	b.watcher.Await("pump-1", offline(wire.Kicked, ""))
	d.ConnectWith(mqtttest.As("pump-3"))
	b.expectServed()
}

func TestRunningOutOfDescriptorsIsSurvived(t *testing.T) {
	t.Parallel()
	config, _ := guardedConfig(t)
	mqtttest.WriteFile(t, config, fileText(t, config)+"[limits]\nconnect_timeout = '1h'\n")
	p := spawn(t, exec.Command("sh", "-c", `ulimit -n 64 && exec "$0" serve --config "$1"`, binary(t), config))
	mqtttest.Eventually(t, "the gateway to listen", func() bool { return listening.MatchString(p.stderr.String()) })
	e := endpointAt(t, listening.FindStringSubmatch(p.stderr.String())[1])
	b := e.bystander()

	for range 80 {
		e.socket()
	}
	p.stderr.ExpectText(t, "too many open files")
	b.expectServed()
	e.ConnectWith(mqtttest.As("pump-1")) // This client takes the place of a silent socket.

	// Now with clients that cannot be closed to make room.
	var crowd []net.Conn
	for range 80 {
		nc := e.socket()
		_, _ = nc.Write(mqtttest.AsClient("viewer", "").ConnectPacket())
		crowd = append(crowd, nc)
	}
	for range 20 {
		b.expectServed()
	}
	for _, nc := range crowd {
		_ = nc.Close()
	}
	e.ConnectWith(mqtttest.As("hub-1"))
	b.watcher.Await("hub-1", online(""))
}

// dialFrom dials from another address of the loopback network.
func dialFrom(last byte) func(string) (net.Conn, error) {
	d := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, last)}, Timeout: mqtttest.Patience}
	return func(address string) (net.Conn, error) { return d.Dial("tcp", address) }
}

// floodWithLogins leaves more wrong logins waiting than can be hashed in a minute.
func floodWithLogins(t *testing.T, logins, passwordSize int) (daemon, *bystander) {
	t.Helper()
	needDescriptors(t, uint64(logins))
	config, passwords := guardedConfig(t)
	if _, err := accounts.SetPassword(passwords, "slow", []byte("x")); err != nil {
		t.Fatal(err)
	}
	mqtttest.WriteFile(t, passwords, strings.Replace(fileText(t, passwords), "$7$10000$", "$7$200000$", 1))
	d := serve(t, config)
	b := d.bystander()
	wrong := mqtttest.Options{User: "slow", Password: make([]byte, passwordSize)}.ConnectPacket()
	for range logins {
		_, _ = d.socket().Write(wrong)
	}
	d.stderr.ExpectText(t, "wrong user name or password")
	return d, b
}

func TestFloodOfWrongLoginsStarvesNobody(t *testing.T) {
	needCores(t)
	d, b := floodWithLogins(t, 2000, 8)
	for range 20 {
		b.expectServed()
	}
	// Neither waits for the flood: another host, and a known login from the same.
	o := mqtttest.As("pump-1")
	o.Dial = dialFrom(2)
	d.ConnectWith(o)
	d.ConnectWith(mqtttest.AsClient("viewer", ""))
	d.expectPeakUnder(128)

	if err := d.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	mqtttest.Equal(t, "exit status", d.wait(), 0)
}

func TestBadPacketsAndSilentSocketsTouchNoBystander(t *testing.T) {
	needCores(t)
	const silent = 5000 // That is more than max_pending_connections.
	needDescriptors(t, silent)
	config, _ := guardedConfig(t)
	d := serve(t, config)
	b := d.bystander()

	for i := range silent {
		nc := d.socket()
		if i%5 == 0 {
			_, _ = nc.Write([]byte("\x10\xf0\xff\x01")) // This announces the largest CONNECT, which never comes.
		}
	}
	b.expectServed()
	login := string(mqtttest.As("pump-1").ConnectPacket())
	for range 10 {
		for _, packet := range malformedPackets {
			d.sendRaw([]byte(packet))
			d.sendRaw([]byte(login + packet))
		}
		for _, opening := range []string{"\x10", login + "\x30"} {
			d.sendRaw(append([]byte(opening+"\xff\xff\xff\x7f"), make([]byte, 3<<20)...)) // This is the start of a packet of 256 MiB.
		}
		b.expectServed()
	}
	d.expectPeakUnder(160)
	if lines := strings.Count(d.stderr.String(), "\n"); lines > 200 {
		t.Errorf("the log has %d lines", lines)
	}
}

func TestOneDevicesFiltersAreBounded(t *testing.T) {
	needCores(t)
	for name, tail := range map[string]string{"long": strings.Repeat("x", 60_000), "deep": strings.Repeat("/a", 190)} {
		t.Run(name, func(t *testing.T) {
			config, _ := guardedConfig(t)
			d := serve(t, config)
			c := d.ConnectWith(mqtttest.As("pump-1"))
			for i := 0; i < 4000 && c.SubscribeTo(fmt.Sprint("devices/pump-1/", i, tail)) < 0x80; i++ {
			}
			d.expectPeakUnder(128)
		})
	}
}

func TestWaitingLoginsAreBounded(t *testing.T) {
	needCores(t)
	d, _ := floodWithLogins(t, 8000, 31<<10)
	o := mqtttest.As("pump-1")
	o.Dial = dialFrom(2)
	d.ConnectWith(o)
	d.expectPeakUnder(192)
}

func TestUnfinishedConnectsAreBounded(t *testing.T) {
	needCores(t)
	const sockets = 4000
	needDescriptors(t, sockets)
	config, _ := guardedConfig(t)
	mqtttest.WriteFile(t, config, fileText(t, config)+"[limits]\nconnect_timeout = '1h'\n")
	d := serve(t, config)
	large := mqtttest.As("pump-1")
	large.Will = &mqtttest.Will{Topic: "devices/pump-1/will", Payload: strings.Repeat("x", 31<<10)}
	packet := large.ConnectPacket()

	for range sockets {
		_, _ = d.socket().Write(packet[:len(packet)-1])
	}
	d.ConnectWith(mqtttest.As("pump-2"))
	mqtttest.Eventually(t, "a stalled CONNECT to give way", func() bool {
		_, err := mqtttest.Dial(t, d.Addr, large)
		return err == nil
	})
	d.expectPeakUnder(128)
}

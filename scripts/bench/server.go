package main

import (
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A server is a running gateway, or another broker.
type server struct {
	bench *bench
	// peer is set if the server is another broker, whose clients keep presence themselves.
	peer bool
	// column is the one that its figures go into.
	column  int
	address string
	dir     string
	command []string
	process *exec.Cmd
	clients []*client
}

func (b *bench) newServer() *server {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	check(l.Close())
	s := &server{bench: b, address: l.Addr().String(), dir: must(os.MkdirTemp(b.dir, ""))}
	b.servers = append(b.servers, s)
	return s
}

func (b *bench) startGateway(config string) *server { return b.startBinary(b.binary, config) }

func (b *bench) startBinary(binary, config string) *server {
	s := b.newServer()
	file := filepath.Join(s.dir, "gateway.toml")
	check(os.WriteFile(file, fmt.Appendf(nil, "%s\nhttp.address = '127.0.0.1:0'\n[[listeners]]\naddress = %q\n", config, s.address), 0o600))
	s.command = []string{binary, "serve", "--config", file}
	s.start()
	return s
}

// Mosquitto keeps everything in memory. Its queue is unlimited so that it loses
// nothing, and like the gateway it does not wait to fill a TCP segment.
const mosquittoConfig = `listener %s 127.0.0.1
allow_anonymous true
max_queued_messages 0
set_tcp_nodelay true
log_type error
`

func (b *bench) startMosquitto() *server { return b.startPeer("mosquitto", mosquittoConfig) }

// FlashMQ keeps everything in memory too. These are the highest limits that it takes for one client.
const flashMQConfig = `allow_anonymous true
log_level error
max_qos_msg_pending_per_client 65530
max_qos_bytes_pending_per_client 1073741824
client_max_write_buffer_size 1073741824
listen {
  protocol mqtt
  inet_protocol ip4
  inet4_bind_address 127.0.0.1
  port %s
  tcp_nodelay true
}
`

// startPeer starts a broker that takes its config after -c. The config has a %s for the port.
func (b *bench) startPeer(binary, config string) *server {
	s := b.newServer()
	_, port, _ := net.SplitHostPort(s.address)
	file := filepath.Join(s.dir, "peer.conf")
	check(os.WriteFile(file, fmt.Appendf(nil, config, port), 0o600))
	// Mosquitto does not raise its own limit on open files.
	s.peer, s.command = true, []string{"sh", "-c", `ulimit -n "$(ulimit -Hn)"; exec "$0" -c "$1"`, binary, file}
	s.start()
	return s
}

// start returns once the server has accepted an MQTT connection.
func (s *server) start() {
	log := filepath.Join(s.dir, "log")
	out := must(os.Create(log))
	defer out.Close()
	s.process = exec.Command(s.command[0], s.command[1:]...)
	s.process.Stderr = out
	if s.isProfiled() {
		profile := s.bench.newProfile()
		defer profile.Close()
		s.process.Stdout = profile
	}
	check(s.process.Start())
	for start := time.Now(); ; time.Sleep(2 * time.Millisecond) {
		if nc, err := net.Dial("tcp", s.address); err == nil {
			check(nc.Close())
			check(dial(s.address, "", nil).conn.Close())
			return
		} else if time.Since(start) > 10*time.Second {
			check(fmt.Errorf("%v does not listen: %s", s.command, must(os.ReadFile(log))))
		}
	}
}

// connect returns a client that is closed with the server.
func (s *server) connect(id string) *client {
	c := dial(s.address, id, nil)
	s.clients = append(s.clients, c)
	return c
}

func (s *server) kill() {
	if s.process != nil && s.process.Process != nil {
		signal := syscall.SIGKILL
		if s.isProfiled() {
			signal = syscall.SIGUSR1
		}
		_ = s.process.Process.Signal(signal)
		_ = s.process.Wait() // the error only says that it was killed
	}
	for _, c := range s.clients {
		c.reset()
	}
	s.clients, s.process = nil, nil
}

func (b *bench) stopServers() {
	for _, s := range b.servers {
		s.kill()
		_ = os.RemoveAll(s.dir)
	}
	b.servers = nil
}

func (s *server) proc(file, field string) float64 {
	text := must(os.ReadFile(fmt.Sprintf("/proc/%d/%s", s.process.Process.Pid, file)))
	return must(strconv.ParseFloat(string(regexp.MustCompile(`(?m)^` + field + `:\s*(\d+)`).FindSubmatch(text)[1]), 64))
}

// resident and peak are in MB, mapped pages of the database included.
func (s *server) resident() float64 { return s.proc("status", "VmRSS") * 1024 / 1e6 }
func (s *server) peak() float64     { return s.proc("status", "VmHWM") * 1024 / 1e6 }

// written is the bytes that the process has caused to be sent to the disk.
func (s *server) written() float64 { return s.proc("io", "write_bytes") }

func (s *server) cpu() (total time.Duration) {
	for _, file := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", s.process.Process.Pid))) {
		total += time.Duration(must(strconv.ParseInt(strings.Fields(string(must(os.ReadFile(file))))[0], 10, 64)))
	}
	return total
}

func (s *server) database() string { return filepath.Join(s.dir, "data", "presence.db") }

// commits reads the transaction id from bbolt's two header pages.
func (s *server) commits() float64 {
	const page, txid = 4096, 64
	f := must(os.Open(s.database()))
	defer f.Close()
	b := make([]byte, 2*page)
	must(f.ReadAt(b, 0))
	return float64(max(binary.NativeEndian.Uint64(b[txid:]), binary.NativeEndian.Uint64(b[page+txid:])))
}

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

// mosquitto is the programs mosquitto_pub and mosquitto_sub.
type mosquitto struct {
	protocol string // This is the value of -V.
}

func (l mosquitto) command(e endpoint, program string, args ...string) *exec.Cmd {
	e.T.Helper()
	if _, err := exec.LookPath(program); err != nil {
		e.T.Skipf("%s is not installed; it comes with the package mosquitto-clients", program)
	}
	host, port, _ := net.SplitHostPort(e.Addr)
	cmd := exec.Command(program, append([]string{"-h", host, "-p", port, "-V", l.protocol}, args...)...)
	// Or the options in the user's own ~/.config/mosquitto_pub would apply.
	cmd.Env = append(cmd.Environ(), "XDG_CONFIG_HOME="+e.T.TempDir())
	return cmd
}

// publishOnce runs mosquitto_pub as a person would, without a client id.
func (l mosquitto) publishOnce(e endpoint, args ...string) {
	e.T.Helper()
	if status := spawn(e.T, l.command(e, "mosquitto_pub", args...)).wait(); status != 0 {
		e.T.Fatalf("mosquitto_pub %v: exit status %d", args, status)
	}
}

// A mosquittoConn is a mosquitto_pub that binds the pump once per line of input.
type mosquittoConn struct {
	mosquitto
	endpoint
	process *process
	lines   io.WriteCloser
}

func (l mosquitto) connect(e endpoint, id string, keepAlive uint16) libraryConn {
	e.T.Helper()
	if keepAlive == 0 {
		keepAlive = 60
	}
	cmd := l.command(e, "mosquitto_pub", "-i", id, "-q", "1", "-l", "-t", mqtttest.BindMessage(pump, "").Topic,
		"-k", fmt.Sprint(max(keepAlive, 5))) // The program accepts no shorter keepalive.
	lines, err := cmd.StdinPipe()
	if err != nil {
		e.T.Fatal(err)
	}
	return mosquittoConn{l, e, spawn(e.T, cmd), lines}
}

// publish uses a second mosquitto_pub for any other topic, since one has one topic.
func (c mosquittoConn) publish(m mqtttest.Message) {
	c.T.Helper()
	if m.Topic != mqtttest.BindMessage(pump, "").Topic {
		c.publishOnce(c.endpoint, "-q", "1", "-t", m.Topic, "-m", m.Payload)
	} else if _, err := fmt.Fprintln(c.lines, m.Payload); err != nil {
		c.T.Fatal(err)
	}
}

func (c mosquittoConn) disconnect() {
	c.T.Helper()
	if err := c.lines.Close(); err != nil {
		c.T.Fatal(err)
	}
	mqtttest.Equal(c.T, "exit status of mosquitto_pub", c.process.wait(), 0)
}

func (l mosquitto) subscribe(e endpoint, filter string, deliver func(mqtttest.Message)) {
	e.T.Helper()
	// A retained message on a second topic shows that the subscription is in place.
	const readyTopic = "test/ready"
	e.Tool().MustPublish(mqtttest.Message{Topic: readyTopic, Payload: "1", QoS: 1, Retain: true})
	var ready atomic.Bool

	cmd := l.command(e, "mosquitto_sub", "-q", "1", "-t", filter, "-t", readyTopic, "-F", "%r %t %p")
	cmd.Stdout = &lineWriter{line: func(line string) {
		retain, rest, _ := strings.Cut(line, " ")
		if topic, payload, _ := strings.Cut(rest, " "); topic == readyTopic {
			ready.Store(true)
		} else {
			deliver(mqtttest.Message{Topic: topic, Payload: payload, Retain: retain == "1"})
		}
	}}
	spawn(e.T, cmd)
	mqtttest.Eventually(e.T, "mosquitto_sub to subscribe", ready.Load)
}

type lineWriter struct {
	line    func(string)
	partial []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	w.partial = append(w.partial, p...)
	for {
		line, rest, ok := bytes.Cut(w.partial, []byte("\n"))
		if !ok {
			return len(p), nil
		}
		w.line(strings.TrimSuffix(string(line), "\r"))
		w.partial = rest
	}
}

func TestOneShotMosquittoPubBinds(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"mqttv31", "mqttv311", "mqttv5"} {
		runParallel(t, protocol, func(t *testing.T) {
			l := mosquitto{protocol}
			s := newScene(t, l)

			l.publishOnce(s.endpoint, "-t", "devices/pump/bind", "-n")
			s.expect(online(""))

			// Had the exit ended the binding, this would not be the next record.
			l.publishOnce(s.endpoint, "-t", "devices/pump/unbind", "-n")
			s.expect(offline(wire.Unbound, ""))
			s.expectDevices(s.live, pump)
		})
	}
}

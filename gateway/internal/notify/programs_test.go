package notify

import (
	"context"
	"fmt"
	"io"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/http"
	"net/mail"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/testcert"
	"example.com/rollcall/internal/wire"
)

// needs skips the test unless a command runs, and makes it parallel.
func needs(t *testing.T, missing, program string, args ...string) {
	if testing.Short() {
		t.Skip("it runs another program")
	}
	t.Parallel()
	if exec.Command(program, args...).Run() != nil {
		t.Skip(missing)
	}
}

// freePorts returns distinct ports of loopback on which nothing listens.
func freePorts(t *testing.T, n int) (ports []string) {
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer l.Close()
		ports = append(ports, fmt.Sprint(l.Addr().(*net.TCPAddr).Port))
	}
	return ports
}

// serve runs a program until the test ends, and returns once it listens on a port.
func serve(t *testing.T, port, program string, args ...string) {
	var said lockedText
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stdout, cmd.Stderr = &said, &said
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // It was killed.
		if t.Failed() {
			t.Log(said.String())
		}
	})
	mqtttest.Eventually(t, program+" listens", func() bool {
		conn, err := net.Dial("tcp", "127.0.0.1:"+port)
		return err == nil && conn.Close() == nil
	})
}

func get(t *testing.T, url string) string {
	t.Helper()
	response, err := http.Get(url)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return string(body)
}

func (g *rig) expectTest(delivered bool, answer string) {
	g.t.Helper()
	test, err := g.Test(g.t.Context(), g.settings.Channels[0].Name)
	must(g.t, err)
	contains(g.t, test.Answer, answer)
	equal(g.t, "delivered", test.Delivered, delivered)
}

func TestRealAlertmanager(t *testing.T) {
	const program = "prometheus-alertmanager"
	needs(t, "Debian's package "+program+" is missing", program, "--version")
	dir, port := t.TempDir(), freePorts(t, 1)[0]
	config := mqtttest.WriteFile(t, filepath.Join(dir, "config.yml"), "route: {receiver: nobody}\nreceivers: [{name: nobody}]\n")
	serve(t, port, program, "--config.file="+config, "--storage.path="+dir, "--web.listen-address=127.0.0.1:"+port, "--cluster.listen-address=")
	address := "http://127.0.0.1:" + port
	g := newRig(t, nil, Channel{Name: "oncall", Type: "alertmanager", URL: address})
	type shown struct {
		alert
		UpdatedAt string
	}
	firing := func() []shown { return decode[[]shown](t, get(t, address+alertsPath)) }

	n := awkward("opened 7")
	n.Data.Labels, _ = wire.LabelsOf(map[string]string{"2nd line": "north", "severity": "theirs"})
	g.deliver(n)
	first := firing()
	equal(t, "alerts", len(first), 1)
	labels := first[0].Labels
	equal(t, "labels", fmt.Sprintln(labels["site"], labels["incident"], labels["severity"], labels["label_2nd_line"]), "plant-1 7 warning north\n")
	equal(t, "link", first[0].GeneratorURL, "https://gw.example/#/incidents/7")

	mqtttest.Eventually(t, "a refresh after a restart", func() bool {
		g.restart()
		return firing()[0].UpdatedAt != first[0].UpdatedAt
	})

	n.Type, n.Data.Severity = report.IncidentRepeated, report.Critical
	g.deliver(n)
	mqtttest.Eventually(t, "only the critical alert", func() bool { now := firing(); return len(now) == 1 && now[0].Labels["severity"] == "critical" })
	n.Type, n.Data.Labels = report.IncidentResolved, ""
	g.deliver(n)
	mqtttest.Eventually(t, "no alert", func() bool { return len(firing()) == 0 })
	g.expectTest(true, "200 OK")
}

func TestRealNtfy(t *testing.T) {
	needs(t, "ntfy's server is missing; conda-forge has it", "ntfy", "serve", "--help")
	port := freePorts(t, 1)[0]
	config := mqtttest.WriteFile(t, filepath.Join(t.TempDir(), "server.yml"), "listen-http: 127.0.0.1:"+port+"\n")
	serve(t, port, "ntfy", "serve", "--config", config)
	topic := "http://127.0.0.1:" + port + "/plant"
	g := newRig(t, nil, Channel{Name: "oncall", Type: "ntfy", URL: topic})
	g.deliver(awkward("opened 7"))
	var got ntfyMessage
	mqtttest.Eventually(t, "the message", func() bool {
		line := get(t, topic+"/json?poll=1")
		if line != "" {
			got = decode[ntfyMessage](t, line)
		}
		return line != ""
	})
	contains(t, got.Title, "[plant-1] Down: <!channel> *x*")
	contains(t, got.Message, "Since: Sun 5 Jul 01:02 UTC\n", "Incident 7 at plant-1")
	equal(t, "priority and link", fmt.Sprint(got.Priority, " ", got.Click), "4 https://gw.example/#/incidents/7")

	// No message is longer in JSON than this one.
	w := g.workers[0]
	_, err := w.send(t.Context(), message{title: strings.Repeat(`"`, maxTitleBytes), lines: []string{strings.Repeat(`"`, 9000)}, link: strings.Repeat("x", 300)})
	must(t, err)
	g.expectTest(true, "200 OK")
}

func TestRealMailServer(t *testing.T) {
	const python = "/usr/bin/python3"
	needs(t, "Debian's package python3-aiosmtpd is missing", python, "-c", "import aiosmtpd")
	ca, maildir, ports := testcert.NewCA(t), filepath.Join(t.TempDir(), "mail"), freePorts(t, 3)
	pair := ca.Server()
	serve(t, ports[0], python, append([]string{"testdata/smtpd.py", maildir, pair.CertFile, pair.KeyFile}, ports...)...)
	good := Channel{
		Name: "oncall", Type: "email", URL: "smtp://127.0.0.1:" + ports[0], CAFile: ca.File, Username: "gateway", PasswordFile: secretFile(t, "open sesame"),
		From: "Plant 1 <gateway@example.com>", To: []string{"ops@example.com", "unknown@example.com", "greylisted@example.com"},
	}
	g := newRig(t, nil, good)
	g.Enqueue("oncall", "key", awkward("opened 7"))
	mqtttest.Eventually(t, "the mail", func() bool { return g.state().Sent == 1 })
	files, _ := filepath.Glob(filepath.Join(maildir, "new", "*"))
	var recipients []string
	for _, file := range files {
		recipients = append(recipients, checkMail(t, file))
	}
	equal(t, "recipients", fmt.Sprint(slices.Sorted(slices.Values(recipients))), "[greylisted@example.com ops@example.com]")
	contains(t, g.logged.String(), "Try again later", "No such user")

	plain := "smtp://127.0.0.1:" + ports[2]
	for _, c := range []struct {
		change    func(*Channel)
		delivered bool
		answer    string
	}{
		{func(c *Channel) { c.URL = "smtps://127.0.0.1:" + ports[1] }, true, "but not for unknown@example.com"},
		{func(c *Channel) { c.URL, c.Plaintext, c.Username, c.PasswordFile, c.CAFile = plain, true, "", "", "" }, true, "accepted"},
		{func(c *Channel) { c.URL = plain }, false, "offers no STARTTLS"},
		{func(c *Channel) { c.CAFile = testcert.NewCA(t).File }, false, "certificate"},
		{func(c *Channel) { c.PasswordFile = secretFile(t, "wrong") }, false, "535"},
		{func(c *Channel) { c.To = []string{"unknown@example.com"} }, false, "No such user"},
		{func(c *Channel) { c.To = []string{"filtered@example.com"} }, false, "Content rejected"},
	} {
		changed := good
		c.change(&changed)
		g.reload(changed)
		g.expectTest(c.delivered, c.answer)
	}
	g.tell("opened 8")
	mqtttest.Eventually(t, "the refusal", func() bool { return g.state().Refused == 1 })
}

// checkMail reads the mail about an awkward incident, and returns whom the server delivered it to.
func checkMail(t *testing.T, file string) string {
	f, err := os.Open(file)
	must(t, err)
	defer f.Close()
	m, err := mail.ReadMessage(f)
	must(t, err)
	subject, err := new(mime.WordDecoder).DecodeHeader(m.Header.Get("Subject"))
	must(t, err)
	body, err := io.ReadAll(quotedprintable.NewReader(m.Body))
	must(t, err)
	contains(t, subject, "[plant-1] Down: <!channel> *x* &amp; = ?utf-8?q?x?=  Bcc: other@example.com")
	contains(t, string(body), "Since: Sun 5 Jul 01:02 UTC", "\nhttps://gw.example/#/incidents/7")
	contains(t, m.Header.Get("Content-Type"), "text/plain")
	equal(t, "Bcc", m.Header.Get("Bcc"), "")
	return m.Header.Get("X-RcptTo")
}

func TestStopDoesNotWaitForASilentMailServer(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	g := newRig(t, nil, Channel{Name: "oncall", Type: "email", URL: "smtp://" + l.Addr().String(), From: "a@example.com", To: []string{"b@example.com"}})
	ctx, cancel := context.WithCancel(t.Context())
	answer := make(chan string)
	go func() {
		test, _ := g.Test(ctx, "oncall")
		answer <- test.Answer
	}()
	conn, err := l.Accept()
	must(t, err)
	defer conn.Close()
	cancel()
	contains(t, <-answer, "cancel")
}

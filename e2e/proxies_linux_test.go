package e2e

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/testcert"
	"example.com/rollcall/internal/wire"
)

// startProxy runs a program with the config that it is given for a free address, and returns that address.
func startProxy(t *testing.T, config func(address string) string, program string, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil || testing.Short() {
		t.Skipf("this needs %s on PATH, and is not short", program)
	}
	// The port stays taken on 127.0.0.1, so that no other test is given it for proxyIP.
	reserved, err := net.Listen("tcp", "127.0.0.1:0")
	noError(t, err)
	t.Cleanup(func() { reserved.Close() })
	address := strings.Replace(reserved.Addr().String(), "127.0.0.1", proxyIP, 1)

	cmd := exec.Command(program, append(args, "proxy.conf")...)
	cmd.Dir = t.TempDir()
	mqtttest.WriteFile(t, filepath.Join(cmd.Dir, "proxy.conf"), config(address))
	spawn(t, cmd)
	mqtttest.Eventually(t, program+" to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return address
}

// behindHAProxy returns where a listener is reached through haproxy.
func behindHAProxy(e endpoint, sendProxy string) endpoint {
	return endpointAt(e.T, startProxy(e.T, func(address string) string {
		return fmt.Sprintf(`global
	maxconn 100
listen mqtt
	bind %s
	timeout connect 1m
	timeout client 1m
	timeout server 1m
	server gateway %s source %s %s check inter 10s
`, address, e.Addr, proxyIP, sendProxy)
	}, "haproxy", "-db", "-f"))
}

// behindNginx returns the port of an nginx that has nothing but a proxy_pass to the site's HTTP.
func (s *site) behindNginx() (port string) {
	address := startProxy(s.T, func(address string) string {
		return fmt.Sprintf(`daemon off; master_process off; pid nginx.pid; events {}
http {
	access_log off;
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	server { listen %s; location / { proxy_pass http://%s; } }
}`, address, s.gw.HTTPAddr())
	}, "nginx", "-p", ".", "-e", "stderr", "-c")
	_, port, _ = net.SplitHostPort(address)
	return port
}

func TestClientBehindHAProxyHasItsOwnAddress(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"tcp", "tls", "ws", "wss"} {
		for _, sendProxy := range []string{"send-proxy", "send-proxy-v2"} {
			runParallel(t, kind+" "+sendProxy, func(t *testing.T) {
				ca := testcert.NewCA(t)
				s := startWithLogins(t, withListener(gateway.Listener{Type: kind, ProxyProtocol: []string{proxyIP}}, ca))
				door := behindHAProxy(s.listener(2), sendProxy)
				as := func(user string) mqtttest.Options { return over(mqtttest.As(user), kind, ca.ClientConfig(), "") }

				c := door.ConnectWith(as("pump-1"))
				s.expect("pump-1", online(""))
				if got := fetch[report.Device](s.api().as("root"), "devices/pump-1").Address; !strings.HasPrefix(got, "127.0.0.1:") {
					t.Errorf("the API gives the address %s", got)
				}
				door.ExpectRefused(as("stranger"), mqtttest.CodeBadLogin)
				s.log.ExpectText(t, "client=stranger address=127.0.0.1:")
				c.Close()
				s.expect("pump-1", offline(wire.ConnectionLost, ""))

				s.listener(2).ConnectWith(as("pump-2")) // A client that is no proxy sends no header.
				s.expectRefusals("protocol_error", 0)   // Health checks are no errors.
				behindHAProxy(s.listener(2), "").expectShutOut(as("pump-1"))
				s.log.ExpectText(t, "proxy_protocol")
			})
		}
	}
}

func TestAPIBehindNginxNamesTheSettingThatItNeeds(t *testing.T) {
	t.Parallel()
	s := startWithLogins(t)
	port := s.behindNginx()
	from := func(name string) apiClient {
		return newAPIClient(t, "http://"+proxyIP+":"+port, nil).as("root").with("Host", proxyName+":"+port).with("Origin", "http://"+name+":"+port).
			with("X-Requested-With", "rollcall")
	}
	const forget = "DELETE /api/v1/devices?match=none"
	if answer := from(proxyName).expect(403, forget); !strings.Contains(answer, "http.hosts") {
		t.Errorf("the answer does not name the setting: %s", answer)
	}
	s.log.ExpectText(t, "add that name to http.hosts")

	s.cfg.HTTP.Hosts = []string{proxyName}
	s.reload()
	from(proxyName).expect(200, forget)
	from("other.test").expect(403, forget)
}

func TestDashboardBehindNginx(t *testing.T) {
	t.Parallel()
	s := start(t)
	url := "http://" + proxyName + ":" + s.behindNginx() + "/"
	s.Connect("pump-1").Close()
	p := openTab(t, startChromium(t), url+devicePage("pump-1"))
	p.mayFailRequests.Store(true)
	p.click(button("forget"))
	p.click("dialog .danger")
	p.see("dialog[open]", "http.hosts")

	s.cfg.HTTP.Hosts = []string{proxyName}
	s.reload()
	p.click("dialog .danger")
	s.live.Await("pump-1", deleted)
}

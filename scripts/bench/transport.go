package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/gorilla/websocket"
)

// A port is a listener of the gateway, and the way to speak to it.
type port struct {
	server  *server
	address string
	over    func(*net.TCPConn) io.ReadWriter
}

// listen returns a port of the type "tcp", "tls" or "ws". It may restart the gateway.
func (s *server) listen(kind string) port {
	if kind == "tcp" {
		return port{server: s, address: s.address}
	}
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	check(l.Close())
	p := port{server: s, address: l.Addr().String(), over: overWebSocket}
	file := filepath.Join(s.dir, "gateway.toml")
	config := fmt.Appendf(must(os.ReadFile(file)), "[[listeners]]\naddress = %q\ntype = %q\n", p.address, kind)
	if kind == "tls" {
		trusting := s.makeCertificate()
		p.over = func(tcp *net.TCPConn) io.ReadWriter { return tls.Client(tcp, trusting) }
		config = append(config, "cert_file = 'server.crt'\nkey_file = 'server.key'\n"...)
	}
	s.kill()
	check(os.WriteFile(file, config, 0o600))
	s.start()
	return p
}

// connectAll returns n clients that are closed with the server, after each has been prepared.
func (p port) connectAll(n int, who func(i int) login, prepare func(c *client, i int)) []*client {
	const dialers = 50
	clients := make([]*client, n)
	together(dialers, func(dialer int) {
		for i := dialer; i < n; i += dialers {
			l := who(i)
			l.over = p.over
			clients[i] = dialWith(p.address, l)
			prepare(clients[i], i)
		}
	})
	p.server.clients = append(p.server.clients, clients...)
	return clients
}

// makeCertificate writes a self-signed certificate, and returns settings that trust it.
func (s *server) makeCertificate() *tls.Config {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{DNSNames: []string{"localhost"}, NotAfter: time.Now().AddDate(1, 0, 0)}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	for name, block := range map[string]*pem.Block{
		"server.crt": {Type: "CERTIFICATE", Bytes: der},
		"server.key": {Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))},
	} {
		check(os.WriteFile(filepath.Join(s.dir, name), pem.EncodeToMemory(block), 0o600))
	}
	roots := x509.NewCertPool()
	roots.AddCert(must(x509.ParseCertificate(der)))
	return &tls.Config{RootCAs: roots, ServerName: "localhost"}
}

// A webSocket is the byte stream that a WebSocket's messages make up.
type webSocket struct {
	conn    *websocket.Conn
	message io.Reader // message is nil between messages.
}

func overWebSocket(tcp *net.TCPConn) io.ReadWriter {
	dialer := websocket.Dialer{Subprotocols: []string{"mqtt"}, NetDial: func(_, _ string) (net.Conn, error) { return tcp, nil }}
	conn, _, err := dialer.Dial("ws://"+tcp.RemoteAddr().String(), nil) //nolint:bodyclose // Gorilla's needs no closing.
	check(err)
	return &webSocket{conn: conn}
}

func (w *webSocket) Write(p []byte) (int, error) {
	return len(p), w.conn.WriteMessage(websocket.BinaryMessage, p)
}

func (w *webSocket) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil {
		if w.message == nil {
			_, w.message, err = w.conn.NextReader()
			continue
		}
		n, err = w.message.Read(p)
		if errors.Is(err, io.EOF) {
			w.message, err = nil, nil
		}
	}
	return n, err
}

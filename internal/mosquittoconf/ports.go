package mosquittoconf

import (
	"cmp"
	"net"
	"slices"
	"strconv"
)

const defaultPort = 1883

// A port is the [[listeners]] entry for one of Mosquitto's listeners.
type port struct {
	from *listener
	// security has the lines on logins and rights that apply to it.
	security block

	address                         string
	webSocket, anonymous            bool
	certFile, keyFile, clientCAFile string
	files                           accountFiles

	// whyClosed, if set, says why the entry is commented out.
	whyClosed string
}

// accountFiles are the files of [auth]. Either may be "".
type accountFiles struct{ passwords, acl string }

// planPorts returns an entry for each listener, and the files that all the open ones share.
func planPorts(c *conf) ([]*port, accountFiles) {
	listeners := c.listeners
	switch {
	case c.defaultListener.start != nil:
		listeners = slices.Insert(slices.Clone(listeners), 0, &c.defaultListener)
	case len(listeners) == 0:
		// Mosquitto then serves this machine only, and ignores all that describes a listener.
		listeners = []*listener{{host: "127.0.0.1", port: defaultPort, security: c.defaultListener.security}}
		fallthrough
	default:
		for _, l := range c.defaultListener.lines {
			if !l.carried {
				l.note("follows no listener line in its file, so it is not carried over")
			}
		}
	}

	var ports []*port
	for _, l := range listeners {
		p := newPort(c, l)
		if i := slices.IndexFunc(ports, p.clashesWith); i >= 0 {
			p.close("the one at " + ports[i].address + " takes its port")
		}
		ports = append(ports, p)
	}
	shared := sharedFiles(ports)
	for _, p := range ports {
		p.adopt(shared)
		p.noteDifferences()
	}
	return ports, shared
}

func newPort(c *conf, l *listener) *port {
	p := &port{from: l, security: c.security}
	if c.perListener {
		p.security = l.security
	}
	p.files = accountFiles{p.security.take("password_file").text(), p.security.take("acl_file").text()}
	allowAnonymous := p.security.take("allow_anonymous")
	p.anonymous = allowAnonymous.isTrue() || allowAnonymous == nil && l.start == nil
	p.address = net.JoinHostPort(l.host, strconv.FormatUint(l.port, 10))
	if l.port == 0 {
		p.address = l.host
		p.close("rollcall has no Unix sockets")
	}
	if domain := l.lines.find("socket_domain"); domain != nil {
		domain.note("has no equivalent: without an address of its own, a listener takes both IPv4 and IPv6")
	}
	switch protocol := l.lines.take("protocol"); protocol.text() {
	case "", "mqtt":
	case "websockets":
		p.webSocket = true
		protocol.note("websockets lets in pages from other hosts only once they are in the listener's origins")
	default:
		p.closeFor(protocol)
	}
	if restriction := slices.Concat(l.lines, p.security, c.broker).restriction(); restriction != nil {
		p.closeFor(restriction)
	}
	p.planTLS()
	if !p.anonymous && p.files.passwords == "" && p.clientCAFile == "" {
		p.close("it lets nobody in: it has neither a password_file nor allow_anonymous true")
	}
	return p
}

func (p *port) planTLS() {
	lines := p.from.lines
	cert, key := lines.take("certfile"), lines.take("keyfile")
	if cert == nil || key == nil {
		if cert != nil || key != nil {
			p.close("it needs both certfile and keyfile")
		}
		return
	}
	p.certFile, p.keyFile = cert.value, key.value
	required, named := lines.take("require_certificate"), lines.take("use_identity_as_username")
	switch {
	case !required.isTrue() && named.isTrue():
		named.note("lets nobody in without require_certificate")
		p.closeFor(named)
	case !required.isTrue():
	case lines.find("cafile") == nil:
		required.note("needs a cafile, to become client_ca_file")
		p.closeFor(required)
	default:
		p.clientCAFile = lines.take("cafile").value
		// Where names decide nothing, it does not matter which name a client has.
		if !named.isTrue() && (!p.anonymous || p.files != accountFiles{}) {
			required.note("has no equivalent without use_identity_as_username: in rollcall a certificate is the whole login, and names the user")
			p.closeFor(required)
		}
		p.anonymous, p.files.passwords = false, ""
	}
}

// close keeps the first reason that it is given.
func (p *port) close(why string) { p.whyClosed = cmp.Or(p.whyClosed, why) }

func (p *port) closeFor(l *line) {
	l.carried = false
	p.close(l.place() + " cannot be carried over")
}

func (p *port) isOpen() bool { return p.whyClosed == "" }

func (p *port) onEveryAddress() bool {
	return p.from.host == "" || net.ParseIP(p.from.host).IsUnspecified()
}

func (p *port) clashesWith(other *port) bool {
	return other.isOpen() && p.from.port == other.from.port && (p.from.host == other.from.host || p.onEveryAddress() || other.onEveryAddress())
}

// sharedFiles picks the first password file and the first ACL file among the open ports.
func sharedFiles(ports []*port) (shared accountFiles) {
	for _, p := range ports {
		if p.isOpen() && p.fits(shared) {
			shared = accountFiles{cmp.Or(shared.passwords, p.files.passwords), cmp.Or(shared.acl, p.files.acl)}
		}
	}
	return shared
}

// fits reports whether each of the port's files is absent or is the shared one. Giving a
// port a file that it did not have can only take rights away.
func (p *port) fits(shared accountFiles) bool {
	differ := func(a, b string) bool { return a != "" && b != "" && a != b }
	return !differ(p.files.passwords, shared.passwords) && !differ(p.files.acl, shared.acl)
}

// adopt closes the port unless it can use the shared files.
func (p *port) adopt(shared accountFiles) {
	for _, file := range []struct{ key, shared string }{{"password_file", shared.passwords}, {"acl_file", shared.acl}} {
		l := p.security.find(file.key)
		switch {
		case l == nil || l.value == file.shared:
		case file.key == "password_file" && p.clientCAFile != "": // A certificate replaces the password.
			l.note("is not used by a listener that requires certificates")
		case file.shared == "":
			l.note("is not carried over, since no open listener uses it")
		default:
			l.note("differs from another listener's, and rollcall has one for all")
			p.closeFor(l)
		}
	}
	if !p.isOpen() || p.from.start == nil {
		return
	}
	if p.files.acl != shared.acl {
		p.from.start.note("had no acl_file, but rollcall applies that of another listener to all")
	}
	if p.files.passwords != shared.passwords && p.clientCAFile == "" {
		p.from.start.note("had no password_file, but rollcall checks a user name against that of another listener")
	}
}

func (p *port) noteDifferences() {
	switch start := p.from.start; {
	case start == nil:
	case !p.isOpen():
		start.note("is commented out, because %s", p.whyClosed)
	case p.from.host != "" && p.onEveryAddress():
		start.note("takes both IPv4 and IPv6 in rollcall, where Mosquitto took one; give it an address of this machine if that matters")
	}
}

func (p *port) kind() string {
	switch encrypted := p.certFile != ""; {
	case p.webSocket && encrypted:
		return "wss"
	case p.webSocket:
		return "ws"
	case encrypted:
		return "tls"
	}
	return "tcp"
}

func (p *port) write(d *document) {
	var entry document
	entry.table("[listeners]")
	entry.text("address", p.address)
	entry.text("type", p.kind())
	entry.path("cert_file", p.certFile)
	entry.path("key_file", p.keyFile)
	entry.path("client_ca_file", p.clientCAFile)
	entry.literal("allow_anonymous", strconv.FormatBool(p.anonymous))
	if p.isOpen() {
		d.WriteString(entry.String())
		return
	}
	d.WriteString("\n")
	d.comment("This listener is off, because %s.%s", p.whyClosed, entry.String())
}

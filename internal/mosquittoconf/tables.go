package mosquittoconf

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// writeAccess writes the listeners, [auth] and [http].
func writeAccess(d *document, ports []*port, files accountFiles) {
	for _, p := range ports {
		p.write(d)
	}
	if !slices.ContainsFunc(ports, (*port).isOpen) {
		d.WriteString("\n")
		d.comment("A config needs a listener. With the empty password file below, this one lets nobody in.")
		(&port{address: fmt.Sprint("127.0.0.1:", defaultPort)}).write(d)
		files = accountFiles{passwords: os.DevNull}
	}
	d.table("auth")
	d.text("rules", "mosquitto")
	d.path("password_file", files.passwords)
	d.path("acl_file", files.acl)

	switch openToAll := slices.ContainsFunc(ports, func(p *port) bool { return p.isOpen() && p.anonymous }); {
	case files.passwords != "":
		d.WriteString("\n")
		d.comment("The dashboard and the commands need a user with a role:\n[[auth.users]]\nmatch = \"admin\"\nrole = \"admin\"")
	case files.acl != "" || !openToAll:
		d.table("http")
		d.comment("This is off, since without a password file any program on this machine could read all data there.")
		d.text("address", "")
	}
}

func writeStorage(d *document, c *conf) {
	if location := c.broker.take("persistence_location"); location != nil {
		d.table("storage")
		d.comment("The user that rollcall runs as has to be able to write in this folder.")
		d.path("path", filepath.Join(location.value, "presence.db"))
	}
}

// These are the bounds of rollcall's own settings.
const (
	minPacketSize = 1 << 10
	maxPacketSize = 256 << 20
	minMemory     = 32 << 20
	maxExpiry     = math.MaxUint32 / 3600 // in hours
)

func writeLimits(d *document, c *conf, ports []*port) {
	var limits document
	if l := c.broker.take("memory_limit"); l.integer() > 0 {
		limits.number("memory", clamp(l, minMemory, math.MaxInt64))
		l.note("becomes a soft limit, which also lowers the defaults of other limits")
	}
	writePacketSize(&limits, c)
	writeListenerLimits(&limits, ports)
	if l := c.broker.take("max_queued_messages"); l.integer() > 0 {
		limits.number("max_queued_messages", clamp(l, 1, math.MaxInt32))
	} else if l != nil {
		l.note(alwaysLimited)
	}
	if l := c.broker.take("max_keepalive"); l != nil {
		limits.text("max_keepalive", fmt.Sprint(clamp(l, 0, math.MaxUint16), "s"))
	}
	if l := c.broker.take("persistent_client_expiration"); l != nil {
		if hours, ok := parseHours(l.value); ok {
			limits.text("session_expiry", fmt.Sprint(hours, "h"))
		} else {
			l.note("is not a number and one of h, d, w, m and y, or is over 136 years, so rollcall's default applies")
		}
	}
	if limits.Len() > 0 {
		d.table("limits")
		d.WriteString(limits.String())
	}
}

const alwaysLimited = "asks for no limit, but rollcall always has one, so its default applies"

// clamp returns the nearest value to the line's that rollcall accepts.
func clamp(l *line, least, most int64) int64 {
	n := min(max(l.integer(), least), most)
	if n != l.integer() {
		l.note("is outside rollcall's range, and becomes %d", n)
	}
	return n
}

// defaultPacketSize continues a sentence that says that Mosquitto had no limit.
const defaultPacketSize = "but rollcall closes the connection for a packet over limits.max_packet_size, " +
	"which is 2 MiB by default and less under a memory limit; raise it above your largest message"

func packetSizeKeys() []string { return []string{"max_packet_size", "message_size_limit"} }

// packetSizeNotes returns a note if no line of the config at path speaks of the size of packets.
func packetSizeNotes(path string, c *conf) []Note {
	if slices.ContainsFunc(packetSizeKeys(), func(key string) bool { return c.broker.find(key) != nil }) {
		return nil
	}
	return []Note{{File: path, Setting: "max_packet_size", Problem: "is not set, so Mosquitto had no limit, " + defaultPacketSize}}
}

func writePacketSize(d *document, c *conf) {
	var sizes []int64
	for _, key := range packetSizeKeys() {
		switch l := c.broker.take(key); {
		case l == nil:
		case l.integer() <= 0:
			l.note("asks for no limit, %s", defaultPacketSize)
		default:
			if key == "message_size_limit" {
				l.note("becomes limits.max_packet_size, which also counts the topic and the properties")
			}
			sizes = append(sizes, clamp(l, minPacketSize, maxPacketSize))
		}
	}
	if len(sizes) > 0 {
		d.number("max_packet_size", slices.Min(sizes))
	}
}

// writeListenerLimits writes the limits that Mosquitto has for each listener, and rollcall for all.
func writeListenerLimits(d *document, ports []*port) {
	open := slices.DeleteFunc(slices.Clone(ports), func(p *port) bool { return !p.isOpen() })
	var connections, aliases block
	for _, p := range open {
		if l := p.from.lines.take("max_connections"); l.integer() > 0 {
			connections = append(connections, l)
		} else if l != nil {
			l.note(alwaysLimited)
		}
		if l := p.from.lines.take("max_topic_alias"); l != nil {
			aliases = append(aliases, l)
		}
	}

	var total, most int64
	for _, l := range connections {
		if len(connections) < len(open) {
			l.note("is not carried over, since rollcall has one limit for all listeners, and another listener had none")
			continue
		}
		total += clamp(l, 1, math.MaxInt32/int64(len(open)))
		if len(open) > 1 {
			l.note("is added to that of the other listeners, since rollcall has one limit for all")
		}
	}
	if total > 0 {
		d.number("max_connections", total)
	}
	for _, l := range aliases {
		most = max(most, clamp(l, 0, math.MaxUint16))
		if len(open) > 1 {
			l.note("is the same for all listeners in rollcall, and the highest is taken")
		}
	}
	if len(aliases) > 0 {
		d.number("max_topic_aliases", most)
	}
}

// parseHours reads a time such as 14d. Mosquitto's months have 30 days.
func parseHours(text string) (hours int64, ok bool) {
	last := len(text) - 1
	unit := map[byte]int64{'h': 1, 'd': 24, 'w': 7 * 24, 'm': 30 * 24, 'y': 365 * 24}[text[last]]
	n, err := strconv.ParseInt(text[:last], 10, 32)
	hours = n * unit
	return hours, err == nil && 0 < hours && hours <= maxExpiry
}

// writeLog picks the level that includes every log_type asked for.
func writeLog(d *document, c *conf) {
	levels := []string{"debug", "info", "warn", "error"}
	levelOf := map[string]string{
		"all": "debug", "debug": "debug", "information": "info", "notice": "info", "warning": "warn", "error": "error", "none": "error",
	}
	least := len(levels)
	for _, l := range c.broker {
		if l.key != "log_type" {
			continue
		}
		if i := slices.Index(levels, levelOf[l.value]); i >= 0 {
			least, l.carried = min(least, i), true
		} else {
			l.note("asks for a kind of message that has no level of its own in rollcall")
		}
	}
	if least < len(levels) {
		d.table("log")
		d.text("level", levels[least])
	}
}

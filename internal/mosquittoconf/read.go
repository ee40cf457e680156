package mosquittoconf

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"example.com/rollcall/internal/textfile"
)

// A conf is a mosquitto.conf with the files that it includes.
type conf struct {
	// all has every line, and each is also in one of the other blocks.
	all block

	broker block
	// security has the lines that apply to every listener, unless perListener is set.
	security    block
	perListener bool

	// listeners has one for each listener line. Mosquitto's default listener gets the lines
	// of a file that come before its first.
	listeners       []*listener
	defaultListener listener
}

// A listener is one of Mosquitto's.
type listener struct {
	// start is the line that makes it. It is nil if the config has no listener at all.
	start *line
	// host is empty for all addresses, and a path if port is 0.
	host string
	port uint64

	lines, security block
}

func read(path string) (*conf, error) {
	c := new(conf)
	if err := c.readFile(path, true); err != nil {
		return nil, err
	}
	return c, nil
}

// readFile follows include_dir only in the main file, as Mosquitto does.
func (c *conf) readFile(path string, main bool) error {
	current := &c.defaultListener
	return textfile.ParseFile("Mosquitto's config", path, func(number int, content string) error {
		l, err := parseLine(path, number, content)
		if err != nil {
			return err
		}
		c.all = append(c.all, l)
		if l.key == "listener" {
			current = new(listener)
			c.listeners = append(c.listeners, current)
		}
		switch {
		case l.key == "listener":
			return current.setAddress(l)
		case l.key == "port" || l.key == "bind_address":
			return c.defaultListener.setAddress(l)
		case l.key == "include_dir" && main:
			l.carried = true
			return c.readDir(l.value)
		case l.key == "per_listener_settings":
			c.perListener, l.carried = l.isTrue(), true
		case l.setting.scope == ofListener:
			current.lines = append(current.lines, l)
		case l.setting.scope == ofSecurity && c.perListener:
			current.security = append(current.security, l)
		case l.setting.scope == ofSecurity:
			c.security = append(c.security, l)
		default:
			c.broker = append(c.broker, l)
		}
		return nil
	})
}

func (c *conf) readDir(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return fmt.Errorf("include_dir: %w", err)
	}
	slices.SortFunc(entries, func(a, b os.DirEntry) int { return compareNames(a.Name(), b.Name()) })
	var errs []error
	for _, entry := range entries {
		if stem, ok := strings.CutSuffix(entry.Name(), ".conf"); ok && stem != "" {
			errs = append(errs, c.readFile(filepath.Join(dir, entry.Name()), false))
		}
	}
	return errors.Join(errs...)
}

// compareNames gives the order in which Mosquitto includes files: A, a, B, b at each letter.
func compareNames(a, b string) int {
	return slices.CompareFunc([]rune(a), []rune(b), func(x, y rune) int {
		return cmp.Or(cmp.Compare(unicode.ToUpper(x), unicode.ToUpper(y)), cmp.Compare(x, y))
	})
}

func (c *conf) notes() (notes []Note) {
	for _, l := range c.all {
		if n, ok := l.asNote(); ok {
			notes = append(notes, n)
		}
	}
	return notes
}

// setAddress takes a listener, port or bind_address line.
func (l *listener) setAddress(from *line) error {
	from.carried = true
	if l.start == nil {
		l.start, l.port = from, defaultPort
	}
	if from.key == "bind_address" {
		return l.setHost(from.value)
	}
	portText, rest := cutWord(from.value)
	host, _ := cutWord(rest)
	if strings.HasPrefix(host, "#") {
		host = ""
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 && host == "" {
		return fmt.Errorf("%s needs a port from 1 to %d", from.key, math.MaxUint16)
	}
	l.port = port
	return l.setHost(cmp.Or(host, l.host))
}

func (l *listener) setHost(host string) error {
	if strings.ContainsAny(host, "[]") {
		return errors.New("an address is written without brackets")
	}
	l.host = host
	return nil
}

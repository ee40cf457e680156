package mosquittoconf

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/BurntSushi/toml"
)

// A document is TOML with comments, which an encoder cannot write.
type document struct{ strings.Builder }

func (d *document) table(name string) { d.WriteString("\n[" + name + "]\n") }

func (d *document) literal(key, value string) { d.WriteString(key + " = " + value + "\n") }

func (d *document) number(key string, n int64) { d.literal(key, strconv.FormatInt(n, 10)) }

func (d *document) text(key, value string) {
	_ = toml.NewEncoder(d).Encode(map[string]string{key: value}) // Any string can be encoded.
}

// path writes nothing for "".
func (d *document) path(key, path string) {
	if path != "" {
		d.text(key, path)
	}
}

// comment takes several lines. It drops the control characters that TOML forbids there.
func (d *document) comment(format string, args ...any) {
	for line := range strings.Lines(fmt.Sprintf(format, args...)) {
		printable := strings.Map(func(r rune) rune {
			if unicode.IsControl(r) {
				return -1
			}
			return r
		}, line)
		d.WriteString(strings.TrimSpace("# "+printable) + "\n")
	}
}

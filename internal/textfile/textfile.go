// Package textfile reads files that have one entry on each line and # before a comment,
// as Mosquitto's do. A file may be UTF-8, or UTF-16 with a byte order mark, with any line ends.
package textfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxFileSize has room for 250,000 users. A larger file is refused.
	maxFileSize = 64 << 20
	// MaxMistakes caps the errors given for a file; the rest is not read.
	MaxMistakes = 10
)

// Read returns the file at path as UTF-8, with \n or \r\n between lines.
func Read(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	raw, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return "", err
	}
	if len(raw) > maxFileSize {
		return "", fmt.Errorf("%s is larger than %d MiB", path, maxFileSize>>20)
	}
	return Decode(raw)
}

// Decode does for the content of a file what [Read] does for its path.
func Decode(raw []byte) (string, error) {
	text, _, err := transform.Bytes(encoding.BOMOverride(transform.Nop), raw)
	return strings.NewReplacer("\r\n", "\r\n", "\r", "\n").Replace(string(text)), err
}

// A LineParser takes line n, which is trimmed and neither empty nor a comment.
// Its errors must not quote the line: any file may be given by mistake.
type LineParser func(n int, line string) error

// ParseFile reads the file at path for [Parse]. The kind names it if it cannot be read.
func ParseFile(kind, path string, parse LineParser) error {
	text, err := Read(path)
	if err != nil {
		return fmt.Errorf("read %s: %w", kind, err)
	}
	return Parse(path, text, parse)
}

// Parse passes each line to parse. The error has a line for each mistake, with path and the line's number.
func Parse(path, text string, parse LineParser) error {
	var errs []error
	n := 0
	for line := range strings.Lines(text) {
		n++
		var err error
		line = Trim(line)
		switch {
		case line == "" || line[0] == '#' && !strings.Contains(line, "\x00"):
		case !IsText(line):
			err = errors.New("this is not UTF-8 text; save the file as UTF-8")
		default:
			err = parse(n, line)
		}
		if err == nil {
			continue
		}
		if len(errs) == MaxMistakes {
			errs = append(errs, fmt.Errorf("%s: line %d: too many mistakes to go on", path, n))
			break
		}
		errs = append(errs, fmt.Errorf("%s: line %d: %w", path, n, err))
	}
	return errors.Join(errs...)
}

// IsText reports whether s is UTF-8 without a zero byte.
func IsText(s string) bool { return utf8.ValidString(s) && !strings.Contains(s, "\x00") }

// Trim drops the spaces around s, and the byte order marks left inside files that were joined.
func Trim(s string) string {
	return strings.TrimFunc(s, func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' })
}

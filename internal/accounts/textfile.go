package accounts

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
	// maxMistakes caps the errors given for a file; the rest is not read.
	maxMistakes = 10
)

// readText returns the file at path as UTF-8, with \n or \r\n between lines.
func readText(path string) (string, error) {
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
	return decode(raw)
}

func decode(raw []byte) (string, error) {
	text, _, err := transform.Bytes(encoding.BOMOverride(transform.Nop), raw)
	return strings.NewReplacer("\r\n", "\r\n", "\r", "\n").Replace(string(text)), err
}

// A lineParser takes line n, which is trimmed and neither empty nor a comment.
// Its errors must not quote the line: any file may be given by mistake.
type lineParser func(n int, line string) error

func parseFile(kind, path string, parse lineParser) error {
	text, err := readText(path)
	if err != nil {
		return fmt.Errorf("read %s: %w", kind, err)
	}
	return parseText(path, text, parse)
}

func parseText(path, text string, parse lineParser) error {
	var errs []error
	n := 0
	for line := range strings.Lines(text) {
		n++
		var err error
		line = trim(line)
		switch {
		case line == "" || line[0] == '#' && !strings.Contains(line, "\x00"):
		case !isText(line):
			err = errors.New("this is not UTF-8 text; save the file as UTF-8")
		default:
			err = parse(n, line)
		}
		if err == nil {
			continue
		}
		if len(errs) == maxMistakes {
			errs = append(errs, fmt.Errorf("%s: line %d: too many mistakes to go on", path, n))
			break
		}
		errs = append(errs, fmt.Errorf("%s: line %d: %w", path, n, err))
	}
	return errors.Join(errs...)
}

func isText(s string) bool { return utf8.ValidString(s) && !strings.Contains(s, "\x00") }

// trim also drops the byte order marks left inside files that were joined.
func trim(s string) string {
	return strings.TrimFunc(s, func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' })
}

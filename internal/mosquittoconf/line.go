package mosquittoconf

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"example.com/rollcall/internal/textfile"
)

// A line is one setting in one of Mosquitto's files. A nil line stands for one that is absent.
type line struct {
	file   string
	number int
	key    string
	// value is "true" or "false" for a boolean, and absolute for a path.
	value   string
	setting setting

	// carried is set once the result does what the line asks for.
	carried bool
	// problem, if set, is noted even if the line is carried.
	problem string
}

var keySyntax = regexp.MustCompile(`^[\w.-]+$`)

// parseLine takes a line that is neither empty nor a comment.
func parseLine(file string, number int, content string) (*line, error) {
	key, value := cutWord(content)
	s, known := lookUp(key)
	switch {
	case !known && (value == "" || !keySyntax.MatchString(key)):
		return nil, errors.New("expected the name of a setting, a space and its value")
	case !known:
		s = setting{restricts: true, problem: "is no setting of Mosquitto 2.0, and might restrict access"}
	case value == "":
		return nil, fmt.Errorf("%s needs a value", key)
	}
	value, err := normalize(s.kind, value)
	if err != nil {
		return nil, fmt.Errorf("%s %w", key, err)
	}
	return &line{file: file, number: number, key: key, value: value, setting: s, carried: value == s.fallback}, nil
}

func normalize(k kind, value string) (string, error) {
	first, _ := cutWord(value)
	switch k {
	case word:
		return first, nil
	case boolean:
		truth, ok := map[string]string{"true": "true", "1": "true", "false": "false", "0": "false"}[first]
		if !ok {
			return "", errors.New("must be true or false")
		}
		return truth, nil
	case integer:
		if _, err := strconv.ParseInt(first, 10, 64); err != nil {
			return "", errors.New("must be a whole number, in digits only")
		}
		return first, nil
	case filePath:
		return filepath.Abs(value)
	default:
		return value, nil
	}
}

func cutWord(s string) (first, rest string) {
	if i := strings.IndexFunc(s, unicode.IsSpace); i >= 0 {
		return s[:i], textfile.Trim(s[i:])
	}
	return s, ""
}

// text returns the value, or "" for a line that is absent.
func (l *line) text() string {
	if l == nil {
		return ""
	}
	return l.value
}

func (l *line) isTrue() bool { return l.text() == "true" }

// integer returns 0 for a line that is absent.
func (l *line) integer() int64 {
	n, _ := strconv.ParseInt(l.text(), 10, 64) // parseLine has checked it.
	return n
}

// place says where the line is, for a message about another one.
func (l *line) place() string { return fmt.Sprintf("%s (%s, line %d)", l.key, l.file, l.number) }

// note adds to what the operator is told of the line.
func (l *line) note(format string, args ...any) {
	if problem := fmt.Sprintf(format, args...); l.problem == "" {
		l.problem = problem
	} else if !strings.Contains(l.problem, problem) {
		l.problem += ", and " + problem
	}
}

// asNote returns false if there is nothing to say of the line.
func (l *line) asNote() (Note, bool) {
	problem := cmp.Or(l.problem, l.setting.problem, "has no effect here")
	return Note{l.file, l.number, l.key, problem}, l.problem != "" || !l.carried
}

// A block is the lines that apply to one thing, in their order.
type block []*line

// find returns the last line with a key, which is the one that Mosquitto uses, or nil.
func (b block) find(key string) (last *line) {
	for _, l := range b {
		if l.key == key {
			last = l
		}
	}
	return last
}

// take is find for a line that is being carried over.
func (b block) take(key string) *line {
	last := b.find(key)
	for _, l := range b {
		switch {
		case l.key != key:
		case l.value == last.value:
			l.carried = true
		default:
			l.note("is overridden by %s", last.place())
		}
	}
	return last
}

// restriction returns the first line that restricts access and cannot be carried over, or nil.
func (b block) restriction() *line {
	for _, l := range b {
		if l.setting.restricts && !l.carried {
			return l
		}
	}
	return nil
}

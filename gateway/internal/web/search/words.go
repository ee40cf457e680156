// Package search finds devices by the words that a person types, and picks one page of
// them in an order that a person expects.
//
// # Guarantees
//
//   - One rule serves ids, names, hubs, labels and attributes, in any script and any case.
//   - A page is the same as that part of the whole sorted list, which is never held.
package search

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"example.com/rollcall/internal/glob"
	"example.com/rollcall/internal/wire"
)

// MaxWords caps the words of a search, and so its cost.
const MaxWords = 16

// Words is a search. A device fits if each word fits one of its fields: its id, its name, its
// hub, or a label or an attribute, written as key=value. A plain word may stand anywhere in the
// field. A word with * is a glob for the whole field, or for the whole value.
// Words serves one goroutine.
type Words struct {
	words []string

	// text holds the fields of the latest record, in lower case, each ended by a zero byte.
	text []byte
}

// Parse splits text at white space. It returns false if there are more than [MaxWords].
func Parse(text string) (*Words, bool) {
	words := strings.Fields(string(appendLower(nil, text)))
	return &Words{words: words}, len(words) <= MaxWords
}

// Fit reports whether a record has every word.
func (w *Words) Fit(rec wire.Record) bool {
	if len(w.words) == 0 {
		return true
	}
	w.text = w.text[:0]
	w.add(rec.Device)
	w.add(rec.Name)
	w.add(rec.Via)
	for key, value := range rec.Labels.All() {
		w.addPair(key, value)
	}
	w.addAttributes(string(rec.Attributes))
	return !slices.ContainsFunc(w.words, func(word string) bool { return !w.has(word) })
}

func (w *Words) has(word string) bool {
	if !strings.Contains(word, "*") {
		return bytes.Contains(w.text, []byte(word))
	}
	for field := range bytes.SplitSeq(w.text, []byte{0}) {
		if len(field) > 0 && glob.Match(word, string(field)) {
			return true
		}
	}
	return false
}

func (w *Words) add(field string) { w.text = append(appendLower(w.text, field), 0) }

func (w *Words) addPair(key, value string) {
	w.text = append(appendLower(w.text, key), '=')
	w.add(value)
	w.add(value)
}

// addAttributes pairs each value of a compact JSON object with the key before it. Package json
// would take ten times as long over a large fleet.
func (w *Words) addAttributes(object string) {
	key := ""
	for object != "" {
		if strings.IndexByte("{}[],:", object[0]) >= 0 {
			object = object[1:]
			continue
		}
		var token string
		token, object = cutToken(object)
		if strings.HasPrefix(object, ":") {
			key = token
		} else {
			w.addPair(key, token)
		}
	}
}

// cutToken returns the text of the string, number or literal that s begins with, and the rest.
func cutToken(s string) (token, rest string) {
	if s[0] != '"' {
		if end := strings.IndexAny(s, ",]}"); end >= 0 {
			return s[:end], s[end:]
		}
		return s, ""
	}
	escaped := false
	for i := 1; i < len(s); i++ {
		switch {
		case s[i] == '\\':
			escaped = true
			i++
		case s[i] == '"' && escaped:
			return unescape(s[:i+1]), s[i+1:]
		case s[i] == '"':
			return s[1:i], s[i+1:]
		}
	}
	return s, ""
}

func unescape(quoted string) (text string) {
	_ = json.Unmarshal([]byte(quoted), &text) // The bind that brought the attributes has checked them.
	return text
}

func appendLower(b []byte, s string) []byte {
	for _, r := range s {
		b = utf8.AppendRune(b, fold(r))
	}
	return b
}

// fold goes by way of the capital, so that both forms of the Greek sigma come out alike.
func fold(r rune) rune {
	switch {
	case r >= utf8.RuneSelf:
		return unicode.ToLower(unicode.ToUpper(r))
	case 'A' <= r && r <= 'Z':
		return r + 'a' - 'A'
	}
	return r
}

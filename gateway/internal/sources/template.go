package sources

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// maxNames caps the placeholders of an id, so that matching needs no heap.
const maxNames = 4

// captures holds what a topic has in place of each of a template's names.
type captures [maxNames]string

var placeholder = regexp.MustCompile(`<\w+>`)

// A template makes a device id from the captures of a topic.
type template struct {
	names []string
	slots []int    // slots has the place in captures of each name.
	texts []string // before, between and after the names
}

func parseTemplate(text string) (t template, problem string) {
	t.texts = placeholder.Split(text, -1)
	for _, p := range placeholder.FindAllString(text, -1) {
		name := strings.Trim(p, "<>")
		if slices.Contains(t.names, name) {
			return t, fmt.Sprintf("must hold %s once", p)
		}
		t.slots, t.names = append(t.slots, len(t.names)), append(t.names, name)
	}
	switch {
	case len(t.names) > maxNames:
		problem = fmt.Sprintf("can hold %d placeholders at most", maxNames)
	case strings.ContainsAny(strings.Join(t.texts, ""), "<>"):
		problem = "must write a placeholder as <name>, in letters, digits and _"
	}
	return t, problem
}

func (t template) fill(c *captures) string {
	id := t.texts[0]
	for i, text := range t.texts[1:] {
		id += c[t.slots[i]] + text // allocates nothing for a lone placeholder
	}
	return id
}

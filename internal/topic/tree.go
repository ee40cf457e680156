package topic

import (
	"slices"
	"strings"
)

// A Tree holds values under filters, and finds those that match a topic
// without looking at the others. The zero Tree is empty. It has no lock.
type Tree[V comparable] struct {
	children map[string]*Tree[V]
	values   []V

	// plus and hash cache the children named + and #, which every match needs at every level.
	plus, hash *Tree[V]
}

func (t *Tree[V]) childrenChanged() { t.plus, t.hash = t.children["+"], t.children["#"] }

// Add puts v under filter.
func (t *Tree[V]) Add(filter string, v V) {
	for level := range strings.SplitSeq(filter, "/") {
		if t.children == nil {
			t.children = map[string]*Tree[V]{}
		}
		if t.children[level] == nil {
			t.children[level] = &Tree[V]{}
			t.childrenChanged()
		}
		t = t.children[level]
	}
	t.values = append(t.values, v)
}

// Remove takes v from under filter.
func (t *Tree[V]) Remove(filter string, v V) {
	level, rest, more := strings.Cut(filter, "/")
	child := t.children[level]
	switch {
	case child == nil:
		return
	case more:
		child.Remove(rest, v)
	default:
		child.values = slices.DeleteFunc(child.values, func(w V) bool { return w == v })
	}
	if len(child.values) == 0 && len(child.children) == 0 {
		delete(t.children, level)
		t.childrenChanged()
	}
}

// Match appends the values whose filters match topic.
func (t *Tree[V]) Match(found []V, topic string) []V { return t.match(found, topic, !IsSystem(topic)) }

func (t *Tree[V]) match(found []V, topic string, wildcards bool) []V {
	level, rest, more := strings.Cut(topic, "/")
	children := [2]*Tree[V]{t.children[level]}
	if wildcards {
		found = t.appendRest(found)
		children[1] = t.plus
	}
	for _, child := range children {
		switch {
		case child == nil:
		case more:
			found = child.match(found, rest, true)
		default:
			found = child.appendRest(append(found, child.values...))
		}
	}
	return found
}

// appendRest appends the values under t's # level.
func (t *Tree[V]) appendRest(found []V) []V {
	if t.hash != nil {
		return append(found, t.hash.values...)
	}
	return found
}

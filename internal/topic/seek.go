package topic

import (
	"slices"
	"sort"
	"strings"
)

// Seek lets a search through sorted topics pass over those that a valid filter cannot
// match. It returns name itself if the filter matches its levels. Otherwise it returns
// a greater string, below which no further topic matches, or false if none does.
// It treats system topics like any other.
func Seek(filter, name string) (next string, ok bool) {
	for start := 0; ; {
		want, moreWanted := CutLevel(filter)
		level, rest := CutLevel(name[start:])
		parent, end := name[:start], start+len(level)
		switch {
		case want == "#":
			return name, true
		case want == "+", want == level:
		case name[start:] < want:
			return parent + want, true
		case name[start:] < want+"/":
			return parent + want + "/", true
		case parent == "":
			return "", false
		default:
			return afterChildren(parent[:start-1]), true
		}
		switch {
		case rest == "" && (moreWanted == "" || moreWanted == "/#"):
			return name, true
		case rest == "":
			return name + "\x00", true
		case moreWanted == "":
			return afterChildren(name[:end]), true
		}
		filter, start = moreWanted[1:], end+1
	}
}

// afterChildren returns the least string that sorts after every topic below parent.
func afterChildren(parent string) string { return parent + string('/'+1) }

// A Set holds some topics, and all those that begin with some prefixes. The zero Set is empty.
type Set struct {
	// ranges is sorted, and no range holds another.
	ranges []topicRange
}

type topicRange struct {
	start    string
	isPrefix bool
}

func (r topicRange) holds(name string) bool {
	return name == r.start || r.isPrefix && strings.HasPrefix(name, r.start)
}

// NewSet returns the set of the topics, and of all that begin with one of the prefixes.
func NewSet(topics, prefixes []string) Set {
	all := make([]topicRange, 0, len(topics)+len(prefixes))
	for _, prefix := range prefixes {
		all = append(all, topicRange{start: prefix, isPrefix: true})
	}
	for _, name := range topics {
		all = append(all, topicRange{start: name})
	}
	// The sort is stable, so a prefix stays ahead of the topic with the same text.
	slices.SortStableFunc(all, func(a, b topicRange) int { return strings.Compare(a.start, b.start) })
	kept := all[:0]
	for _, r := range all {
		if len(kept) == 0 || !kept[len(kept)-1].holds(r.start) {
			kept = append(kept, r)
		}
	}
	return Set{kept}
}

// Seek returns the least string of the set that is not below name, or false if there is none.
func (s Set) Seek(name string) (next string, ok bool) {
	i := sort.Search(len(s.ranges), func(i int) bool { return s.ranges[i].start > name })
	switch {
	case i > 0 && s.ranges[i-1].holds(name):
		return name, true
	case i < len(s.ranges):
		return s.ranges[i].start, true
	}
	return "", false
}

// List returns the topics of the set that begin with prefix, or false if there is no
// end to them.
func (s Set) List(prefix string) (topics []string, ok bool) {
	for _, r := range s.ranges {
		switch under := strings.HasPrefix(r.start, prefix); {
		case r.isPrefix && (under || r.holds(prefix)):
			return nil, false
		case under:
			topics = append(topics, r.start)
		}
	}
	return topics, true
}

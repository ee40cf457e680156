// Package glob matches ids and user names against the patterns of the config.
package glob

import (
	"slices"
	"unicode/utf8"
)

// Match reports whether all of s fits pattern, in which * stands for any number
// of characters, / included, and ? for one. Every other character is itself,
// so there are no malformed patterns.
func Match(pattern, s string) bool {
	// Only the latest * is ever retried, which keeps the cost at
	// len(pattern)*len(s) whatever the pattern.
	p, i, star, resume := 0, 0, -1, 0
	for i < len(s) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			p++
			star, resume = p, i
		case p < len(pattern) && pattern[p] == '?':
			p, i = p+1, i+width(s[i:])
		case p < len(pattern) && pattern[p] == s[i]:
			p, i = p+1, i+1
		case star >= 0:
			resume += width(s[resume:])
			p, i = star, resume
		default:
			return false
		}
	}
	for p < len(pattern) && pattern[p] == '*' {
		p++
	}
	return p == len(pattern)
}

// MatchAny reports whether s fits one of patterns.
func MatchAny(patterns []string, s string) bool {
	return slices.ContainsFunc(patterns, func(p string) bool { return Match(p, s) })
}

func width(s string) int {
	_, n := utf8.DecodeRuneInString(s)
	return n
}

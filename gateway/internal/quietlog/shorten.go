package quietlog

import (
	"fmt"
	"log/slog"
	"unicode/utf8"
)

const (
	maxValue = 1 << 10
	maxStack = 16 << 10
)

// shorten cuts the text in a, as clients choose topics and ids of up to 64 KiB.
func shorten(a slog.Attr) slog.Attr {
	limit := maxValue
	if a.Key == "stack" {
		limit = maxStack
	}
	a.Value = a.Value.Resolve()
	switch a.Value.Kind() {
	case slog.KindGroup:
		a.Value = slog.GroupValue(shortenAll(a.Value.Group())...)
	case slog.KindString:
		a.Value = slog.StringValue(cut(a.Value.String(), limit))
	case slog.KindAny:
		// Unlike a call of Error, String survives a nil pointer.
		if _, ok := a.Value.Any().(error); ok {
			a.Value = slog.StringValue(cut(a.Value.String(), limit))
		}
	}
	return a
}

func shortenAll(attrs []slog.Attr) []slog.Attr {
	short := make([]slog.Attr, len(attrs))
	for i, a := range attrs {
		short[i] = shorten(a)
	}
	return short
}

// cut keeps both ends of s, since an error gives its cause last.
func cut(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	head, tail := runeStart(s, limit*3/4), runeStart(s, len(s)-limit/4)
	return fmt.Sprintf("%s…(%d bytes cut)…%s", s[:head], tail-head, s[tail:])
}

// runeStart returns where the character at s[i] starts.
func runeStart(s string, i int) int {
	for j := i; j > i-utf8.UTFMax; j-- {
		if utf8.RuneStart(s[j]) {
			return j
		}
	}
	return i
}

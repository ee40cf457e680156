// Package csvtext keeps text in a CSV file from being taken for a formula when a
// spreadsheet opens the file.
package csvtext

import (
	"regexp"
	"strings"
)

var (
	// innerStart finds a formula where a spreadsheet that splits at semicolons or tabs would begin a cell.
	innerStart   = regexp.MustCompile(`([;\t])([ "]*[=+@'-])`)
	innerEscaped = regexp.MustCompile(`([;\t])'([ "]*[=+@'-])`)
)

// Escape puts an apostrophe before what a spreadsheet would take for a formula. Text
// that begins with one gets another, so no two texts read alike.
func Escape(text string) string {
	if strings.ContainsAny(text, ";\t") {
		text = innerStart.ReplaceAllString(text, "$1'$2")
	}
	if needsApostrophe(text) {
		return "'" + text
	}
	return text
}

// Unescape undoes [Escape]. It leaves other apostrophes alone, as in "'t Hooft".
func Unescape(cell string) string {
	if rest, ok := strings.CutPrefix(cell, "'"); ok && needsApostrophe(rest) {
		cell = rest
	}
	if strings.ContainsAny(cell, ";\t") {
		cell = innerEscaped.ReplaceAllString(cell, "$1$2")
	}
	return cell
}

func needsApostrophe(text string) bool {
	return strings.IndexAny(text, "\t\r\n'") == 0 || strings.IndexAny(strings.TrimLeft(text, " "), "=+-@") == 0
}

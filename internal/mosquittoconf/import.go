// Package mosquittoconf turns the config of Mosquitto 2.0 into a gateway.toml.
//
// # Guarantees
//
//   - Every line is either carried over or named in a [Note].
//   - A listener that would let clients do more than they could in Mosquitto is commented out.
//   - The result is a valid config, whatever is left out.
//   - A note never holds a line's value, since that may be a password.
package mosquittoconf

import "fmt"

// A Note names a line that is not carried over, or not exactly.
type Note struct {
	File string
	// Line is 0 if the note is about a default that the files leave in force.
	Line int
	// Setting is the line's first word, and Problem continues a sentence that starts with it.
	Setting, Problem string
}

func (n Note) String() string {
	if n.Line == 0 {
		return fmt.Sprintf("%s: %s %s", n.File, n.Setting, n.Problem)
	}
	return fmt.Sprintf("%s: line %d: %s %s", n.File, n.Line, n.Setting, n.Problem)
}

// Import reads the file at path and those that it includes. The notes are in the order of
// the lines, and are also comments in the TOML. As in Mosquitto, a relative path in the files
// starts at the current folder.
func Import(path string) (toml string, notes []Note, err error) {
	c, err := read(path)
	if err != nil {
		return "", nil, err
	}
	ports, files := planPorts(c)
	var body document
	writeAccess(&body, ports, files)
	writeStorage(&body, c)
	writeLimits(&body, c, ports)
	writeLog(&body, c)

	var head document
	head.comment("Made by \"rollcall import\" from %s. Validate it with \"rollcall check\".", path)
	notes = append(packetSizeNotes(path, c), c.notes()...)
	if len(notes) > 0 {
		head.comment("\nThese settings are not carried over, or not exactly:")
	}
	for _, n := range notes {
		head.comment("  %s", n)
	}
	return head.String() + body.String(), notes, nil
}

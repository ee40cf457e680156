package mqtttest

import "testing"

// ShortOr returns the size of a test's load: short under -short, and otherwise full.
func ShortOr(short, full int) int {
	if testing.Short() {
		return short
	}
	return full
}

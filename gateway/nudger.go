package gateway

// A nudger is a channel of one that says "look again".
type nudger chan struct{}

func (n nudger) nudge() {
	select {
	case n <- struct{}{}:
	default:
	}
}

package broker

// Lag returns how far, in the Feed's Seq, the slowest connected subscriber has
// yet to read.
func (b *Broker) Lag() (lag uint64) {
	head := b.cfg.Feed.Head()
	for _, c := range b.connections() {
		if s := c.session.Load(); s != nil {
			s.mu.Lock()
			if f := s.feed.follower; f != nil {
				lag = max(lag, head-min(head, f.Position()))
			}
			s.mu.Unlock()
		}
	}
	return lag
}

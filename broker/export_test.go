package broker

// Parked counts the connections that have no goroutine to read them.
func (b *Broker) Parked() (n int) {
	a := b.acceptor
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, c := range a.conns {
		p := &c.socket.parking
		p.mu.Lock()
		if p.parked {
			n++
		}
		p.mu.Unlock()
	}
	return n
}

// TransitBytes returns what counts against the transitBudget.
func (b *Broker) TransitBytes() int { return int(b.acceptor.deps.transit.usedBytes.Load()) }

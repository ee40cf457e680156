package broker

import "sync"

// maxHeldSubacks caps the bytes in a subackQueue. Past it, the client's packets are not
// read until they have gone.
const maxHeldSubacks = 128 << 10

// A subackQueue holds a connection's SUBACKs and UNSUBACKs back until the changes that
// they confirm are on disk. A goroutine of its own does the waiting, once for a series of
// requests. The client's other packets are read and answered meanwhile, so a slow disk
// does not make it look silent.
type subackQueue struct {
	sender *sender // sender has the connection and the session, and is woken after the last packet has gone.

	mu      sync.Mutex
	packets []byte
	running bool // running is set from the first packet until the last has gone.
	wg      sync.WaitGroup
}

// add queues a packet for the connection. It holds it back if it confirms a change that
// is not on disk, or follows one that does.
func (q *subackQueue) add(packet []byte, unsynced bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !unsynced && !q.running {
		q.sender.conn.queue(packet)
		return
	}
	q.packets = append(q.packets, packet...)
	if !q.running {
		q.running = true
		q.wg.Go(q.release)
	}
}

func (q *subackQueue) release() {
	for packets := q.take(); packets != nil; packets = q.take() {
		synced := q.sender.conn.guard(q.sender.session.writer.sync)
		if synced {
			q.sender.conn.queue(packets)
		}
	}
}

// take returns nil once the queue is empty.
func (q *subackQueue) take() []byte {
	q.mu.Lock()
	defer q.mu.Unlock()
	packets := q.packets
	q.packets, q.running = nil, packets != nil
	if !q.running {
		q.sender.wake()
	}
	return packets
}

// holding reports whether a packet is being held back.
func (q *subackQueue) holding() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.running
}

func (q *subackQueue) full() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.packets) >= maxHeldSubacks
}

// wait returns once the queue is empty. Only the goroutine that adds may call it.
func (q *subackQueue) wait() { q.wg.Wait() }

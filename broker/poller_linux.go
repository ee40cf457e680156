package broker

import (
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A poller waits for input on all parked connections, with one epoll set and one goroutine. The
// zero poller is ready, and opens the set when it is first needed.
type poller struct {
	wg sync.WaitGroup

	mu      sync.Mutex
	set     *os.File // set is nil until it has been opened.
	setFD   int
	watched []*socket // watched is indexed by file descriptor. It stays short, since the system reuses low numbers first.
}

// pollable returns the TCP connection under nc, or nil if a poller cannot wait for it.
func pollable(nc net.Conn) *net.TCPConn { return tcpUnder(nc) }

// watch arranges for s to be unparked when it has input or has failed, even if that is so already.
// It fails if the system is out of file descriptors or of room in epoll sets.
func (p *poller) watch(s *socket) (fd int32, ok bool) {
	raw, err := s.parking.tcp.SyscallConn()
	if err != nil {
		return 0, false
	}
	_ = raw.Control(func(descriptor uintptr) {
		fd = int32(descriptor)
		set, listed := p.list(fd, s)
		ok = listed && arm(set, fd) == nil
	})
	if !ok {
		p.forget(fd, s)
	}
	return fd, ok
}

// arm asks for one event. A socket stays in the set, disarmed, until it is closed.
func arm(set int, fd int32) error {
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLRDHUP | unix.EPOLLONESHOT, Fd: fd}
	err := unix.EpollCtl(set, unix.EPOLL_CTL_MOD, int(fd), &event)
	if errors.Is(err, unix.ENOENT) {
		return unix.EpollCtl(set, unix.EPOLL_CTL_ADD, int(fd), &event)
	}
	return err
}

func (p *poller) list(fd int32, s *socket) (set int, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.set == nil && p.openLocked() != nil {
		return 0, false
	}
	if missing := int(fd) + 1 - len(p.watched); missing > 0 {
		p.watched = append(p.watched, make([]*socket, missing)...)
	}
	p.watched[fd] = s
	return p.setFD, true
}

// forget undoes watch. An event that still comes is ignored.
func (p *poller) forget(fd int32, s *socket) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if int(fd) < len(p.watched) && p.watched[fd] == s {
		p.watched[fd] = nil
	}
}

// openLocked makes the set a file that the runtime can wait for, so that it takes no thread.
func (p *poller) openLocked() error {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return err
	}
	nonblockErr := unix.SetNonblock(fd, true)
	set := os.NewFile(uintptr(fd), "epoll")
	raw, rawErr := set.SyscallConn()
	// Only a file that the runtime does wait for takes a deadline.
	if err := errors.Join(nonblockErr, rawErr, set.SetReadDeadline(time.Time{})); err != nil {
		return errors.Join(err, set.Close())
	}
	p.set, p.setFD = set, fd
	p.wg.Go(func() {
		events := make([]unix.EpollEvent, 128)
		// Read calls the function whenever the set has events, until the set is closed.
		_ = raw.Read(func(uintptr) (done bool) {
			p.unparkReady(fd, events)
			return false
		})
	})
	return nil
}

// unparkReady returns once the set has no more events.
func (p *poller) unparkReady(set int, events []unix.EpollEvent) {
	for {
		n, err := unix.EpollWait(set, events, 0)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		for _, event := range events[:max(n, 0)] {
			if s := p.find(event.Fd); s != nil {
				s.unpark()
			}
		}
		if n < len(events) {
			return
		}
	}
}

func (p *poller) find(fd int32) *socket {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.watched[fd]
}

// close is called once all connections have been closed.
func (p *poller) close() {
	if p.set != nil {
		_ = p.set.Close()
	}
	p.wg.Wait()
}

// awaitReadable waits until tcp has input or has failed, and reports whether that came before
// its read deadline.
func awaitReadable(tcp *net.TCPConn) bool {
	raw, err := tcp.SyscallConn()
	if err != nil {
		return false
	}
	waited := false
	return raw.Read(func(fd uintptr) (done bool) {
		done, waited = waited || hasEvent(fd, unix.POLLIN), true
		return done
	}) == nil
}

// peerHasClosed reports whether the other side has closed or reset a connection, even if
// bytes are still to be read. It neither reads nor waits.
func peerHasClosed(tcp *net.TCPConn) bool { return poll(tcp, unix.POLLRDHUP) }

// readable reports whether a read of tcp would not wait.
func readable(tcp *net.TCPConn) bool { return poll(tcp, unix.POLLIN) }

func poll(tcp *net.TCPConn, event int16) (has bool) {
	raw, err := tcp.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) { has = hasEvent(fd, event) })
	return has
}

// hasEvent is also true of a socket that has failed.
func hasEvent(fd uintptr, event int16) bool {
	n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: event}}, 0)
	return err == nil && n > 0
}

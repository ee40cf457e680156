package broker

import (
	"net"

	"golang.org/x/sys/unix"
)

// peerHasClosed reports whether the other side has closed or reset a connection, even if
// bytes are still to be read. It neither reads nor waits.
func peerHasClosed(tcp *net.TCPConn) (closed bool) {
	raw, err := tcp.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0)
		closed = err == nil && n > 0
	})
	return closed
}

//go:build !linux

package broker

import "net"

// A poller does nothing on this system, where each connection keeps a goroutine.
type poller struct{}

func pollable(net.Conn) *net.TCPConn { return nil }

func (*poller) watch(*socket) (fd int32, ok bool) { return 0, false }
func (*poller) forget(int32, *socket)             {}
func (*poller) close()                            {}

func awaitReadable(*net.TCPConn) bool { return true }
func readable(*net.TCPConn) bool      { return false }

// peerHasClosed cannot tell on this system, where only the order of arrival decides
// between two CONNECTs.
func peerHasClosed(*net.TCPConn) bool { return false }

//go:build !linux

package broker

import "net"

// peerHasClosed cannot tell on this system, where only the order of arrival decides
// between two CONNECTs.
func peerHasClosed(*net.TCPConn) bool { return false }

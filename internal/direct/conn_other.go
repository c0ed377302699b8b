//go:build !linux

package direct

import "net"

// Wrap returns the connection as it is.
func Wrap(tcp *net.TCPConn) Conn { return tcp }

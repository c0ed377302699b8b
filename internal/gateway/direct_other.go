//go:build !linux

package gateway

import "net"

func direct(conn *net.TCPConn) tcpConn { return conn }

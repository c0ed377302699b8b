// Package direct makes TCP connections read and write without telling Go's scheduler.
//
// Neither call can block. Told of one, the runtime wakes its monitor thread and often hands the processor
// to another. In a process that is idle between small messages, that costs more than the message does.
package direct

import (
	"context"
	"net"
)

// Conn is a TCP connection.
type Conn interface {
	net.Conn
	CloseWrite() error
}

// Dialer is the type of net.Dialer's DialContext.
type Dialer = func(ctx context.Context, network, addr string) (net.Conn, error)

// Through wraps the plain TCP connections that dial makes, and leaves any other as it is.
func Through(dial Dialer) Dialer {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if tcp, ok := conn.(*net.TCPConn); ok {
			return Wrap(tcp), err
		}
		return conn, err
	}
}

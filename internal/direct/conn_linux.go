package direct

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// conn keeps the TCPConn's SyscallConn, through which pools check an idle connection.
type conn struct {
	*net.TCPConn
	reads, writes caller
}

// Wrap takes over a connection.
func Wrap(tcp *net.TCPConn) Conn {
	raw, _ := tcp.SyscallConn() // it fails only for a nil connection
	c := &conn{
		TCPConn: tcp,
		reads:   caller{name: "read", trap: syscall.SYS_READ, whenReady: raw.Read},
		writes:  caller{name: "write", trap: syscall.SYS_WRITE, whenReady: raw.Write},
	}
	c.reads.attempt, c.writes.attempt = c.reads.call, c.writes.call
	return c
}

// caller makes the system calls of one direction. Their arguments and results are fields, so that none allocates.
type caller struct {
	name      string
	trap      uintptr
	whenReady func(attempt func(fd uintptr) (done bool)) error
	attempt   func(fd uintptr) (done bool) // call, bound once

	mu    sync.Mutex
	data  []byte
	moved uintptr
	errno syscall.Errno
}

func (c *caller) call(fd uintptr) (done bool) {
	for c.errno = syscall.EINTR; c.errno == syscall.EINTR; {
		c.moved, _, c.errno = syscall.RawSyscall(c.trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(c.data))), uintptr(len(c.data)))
	}
	return c.errno != syscall.EAGAIN
}

// move makes one call that succeeds, once the socket is ready for it. It fails as the TCPConn would.
func (c *conn) move(by *caller, data []byte) (int, error) {
	by.data = data
	err := by.whenReady(by.attempt)
	by.data = nil
	if failed, ok := err.(*net.OpError); ok { //nolint:errorlint // it is never wrapped
		err = failed.Err
	} else if by.errno != 0 {
		err = os.NewSyscallError(by.name, by.errno)
	} else {
		return int(by.moved), nil
	}
	return 0, &net.OpError{Op: by.name, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}

func (c *conn) Read(p []byte) (int, error) {
	c.reads.mu.Lock()
	defer c.reads.mu.Unlock()
	n, err := c.move(&c.reads, p)
	if n == 0 && err == nil && len(p) > 0 {
		return 0, io.EOF
	}
	return n, err
}

func (c *conn) Write(p []byte) (written int, err error) {
	c.writes.mu.Lock()
	defer c.writes.mu.Unlock()
	for written < len(p) && err == nil {
		var n int
		n, err = c.move(&c.writes, p[written:])
		written += n
	}
	return written, err
}

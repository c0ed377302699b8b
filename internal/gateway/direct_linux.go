package gateway

import (
	"io"
	"net"
	"syscall"
	"unsafe"
)

// directConn reads and writes without telling the scheduler, since neither call can block. Told of a call, the
// runtime wakes its monitor and often hands the processor to another thread, which costs more than a local hit.
// It serves one goroutine.
type directConn struct {
	*net.TCPConn
	raw     syscall.RawConn
	attempt func(fd uintptr) (done bool) // d.call, bound once

	trap  uintptr
	data  []byte
	moved uintptr
	errno syscall.Errno
}

func direct(conn *net.TCPConn) tcpConn {
	d := &directConn{TCPConn: conn}
	d.raw, _ = conn.SyscallConn() // it fails only for a nil connection
	d.attempt = d.call
	return d
}

func (d *directConn) call(fd uintptr) (done bool) {
	for d.errno = syscall.EINTR; d.errno == syscall.EINTR; {
		d.moved, _, d.errno = syscall.RawSyscall(d.trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(d.data))), uintptr(len(d.data)))
	}
	return d.errno != syscall.EAGAIN
}

// move makes one call that succeeds, once the socket is ready for it.
func (d *directConn) move(whenReady func(func(uintptr) bool) error, trap uintptr, data []byte) (int, error) {
	d.trap, d.data = trap, data
	err := whenReady(d.attempt)
	d.data = nil
	switch {
	case err != nil:
		return 0, err
	case d.errno != 0:
		return 0, d.errno
	}
	return int(d.moved), nil
}

func (d *directConn) Read(p []byte) (int, error) {
	n, err := d.move(d.raw.Read, syscall.SYS_READ, p)
	if n == 0 && err == nil && len(p) > 0 {
		return 0, io.EOF
	}
	return n, err
}

func (d *directConn) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = d.move(d.raw.Write, syscall.SYS_WRITE, p[written:])
		written += n
	}
	return written, err
}

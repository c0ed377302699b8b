package direct_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/cachesync/cachesync/internal/direct"
	"github.com/cachesync/cachesync/internal/testserver"
)

// pair returns a direct connection and its other end.
func pair(t *testing.T) (net.Conn, *net.TCPConn) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	testserver.Must(t, err)
	defer listener.Close()
	conn, err := direct.Through(new(net.Dialer).DialContext)(context.Background(), "tcp", listener.Addr().String())
	testserver.Must(t, err)
	peer, err := listener.AcceptTCP()
	testserver.Must(t, err)
	t.Cleanup(func() { _, _ = conn.Close(), peer.Close() })
	return conn, peer
}

func TestMoreThanTheBuffersHoldGoesBothWaysAtOnce(t *testing.T) {
	conn, peer := pair(t)
	sent := make([]byte, 16<<20)
	_, _ = rand.Read(sent)
	go func() {
		_, _ = io.Copy(peer, peer)
		_ = peer.Close()
	}()
	wrote := make(chan error)
	go func() {
		_, err := conn.Write(sent)
		wrote <- errors.Join(err, conn.(direct.Conn).CloseWrite())
	}()
	got, err := io.ReadAll(conn)
	testserver.Must(t, errors.Join(err, <-wrote))
	if !bytes.Equal(got, sent) {
		t.Fatalf("%d bytes came back, which are not the %d sent", len(got), len(sent))
	}
}

func TestAWriteThatTimesOutSaysHowMuchWasSent(t *testing.T) {
	conn, peer := pair(t)
	testserver.Must(t, conn.SetWriteDeadline(time.Now().Add(50*time.Millisecond)))
	written, err := conn.Write(make([]byte, 128<<20))
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the write ended with %v", err)
	}
	testserver.Must(t, conn.Close())
	if arrived, _ := io.Copy(io.Discard, peer); arrived != int64(written) {
		t.Fatalf("%d bytes arrived, of %d", arrived, written)
	}
}

// Clients tell a lost connection from a bad reply by the error's type.
func TestAReadFailsAsOnATCPConn(t *testing.T) {
	for want, cause := range map[error]func(conn net.Conn, peer *net.TCPConn) error{
		os.ErrDeadlineExceeded: func(conn net.Conn, _ *net.TCPConn) error { return conn.SetReadDeadline(time.Now()) },
		net.ErrClosed:          func(conn net.Conn, _ *net.TCPConn) error { return conn.Close() },
		syscall.ECONNRESET:     func(_ net.Conn, peer *net.TCPConn) error { return errors.Join(peer.SetLinger(0), peer.Close()) },
	} {
		conn, peer := pair(t)
		testserver.Must(t, cause(conn, peer))
		n, err := conn.Read(make([]byte, 1))
		failed, _ := errors.AsType[*net.OpError](err)
		if n != 0 || !errors.Is(err, want) || failed == nil || failed.Op != "read" || failed.Timeout() != os.IsTimeout(want) {
			t.Errorf("got %d bytes and %v, want %v", n, err, want)
		}
	}
}

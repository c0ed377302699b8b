package gateway

import (
	"errors"
	"io"
	"os"
	"time"

	"github.com/cachesync/cachesync/internal/direct"
)

const (
	firstStall   = 20 * time.Millisecond
	longestStall = time.Second
	aheadPiece   = 16 << 10
	aheadQuiet   = 2 * time.Millisecond

	lingerQuiet = 250 * time.Millisecond
	lingerLimit = 5 * time.Second
)

var errSlowReader = errors.New("the client does not read its replies")

// socket is a client's connection, below TLS, where a write that timed out can be resumed.
//
// Most clients send a whole pipeline before they read. Once the kernel's buffers are full of replies, each
// side would wait for the other. So a write that stalls takes in requests instead: they are smaller than
// their replies, and cost no loads yet.
type socket struct {
	direct.Conn
	memory *account
	ahead  [][]byte
}

func (s *socket) Read(p []byte) (int, error) {
	if len(s.ahead) == 0 {
		return s.Conn.Read(p)
	}
	n := copy(p, s.ahead[0])
	if s.ahead[0] = s.ahead[0][n:]; len(s.ahead[0]) == 0 {
		s.ahead[0], s.ahead = nil, s.ahead[1:]
		s.memory.Give(aheadPiece)
	}
	return n, nil
}

// Write leaves its deadline to lapse, since that is cheaper than setting one for each reply.
func (s *socket) Write(p []byte) (written int, err error) {
	var moved time.Time
	for stall := firstStall; ; {
		n, err := s.Conn.Write(p[written:])
		if written += n; !errors.Is(err, os.ErrDeadlineExceeded) {
			return written, err
		}
		switch {
		case moved.IsZero(): // an earlier write's deadline
			moved = time.Now()
		case s.readAhead() || n > 0:
			moved, stall = time.Now(), firstStall
		case time.Since(moved) > s.memory.limits.patience:
			return written, errSlowReader
		default:
			stall = min(2*stall, longestStall)
		}
		_ = s.SetWriteDeadline(time.Now().Add(stall))
	}
}

// readAhead keeps what the client is sending, as far as memory allows, and reports whether there was any.
// It leaves a deadline behind, which wakes the next read early.
func (s *socket) readAhead() (moved bool) {
	for s.memory.Take(aheadPiece) {
		piece := make([]byte, aheadPiece)
		_ = s.SetReadDeadline(time.Now().Add(aheadQuiet))
		n, _ := io.ReadFull(s.Conn, piece) // a failure is met again by the next read
		if n == 0 {
			s.memory.Give(aheadPiece)
			break
		}
		s.ahead, moved = append(s.ahead, piece[:n]), true
	}
	return moved
}

// linger lets the client read its last reply, which closing with input unread would destroy.
func (s *socket) linger() {
	_ = s.CloseWrite()
	waste := make([]byte, aheadPiece)
	for began := time.Now(); time.Since(began) < lingerLimit; {
		_ = s.SetReadDeadline(time.Now().Add(lingerQuiet))
		if _, err := s.Conn.Read(waste); err != nil {
			return
		}
	}
}

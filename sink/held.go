package sink

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// heldFor is how long a connection is used again without the pool checking it.
const heldFor = 10 * time.Millisecond

// heldConn keeps one connection out of the pool for reads that come in quick succession.
// The pool checks each that it gives out with a system call, which is a tenth of a round trip.
type heldConn struct {
	mu    sync.Mutex
	conn  *redis.Conn
	taken time.Time // zero after a failure
}

// process runs a command, and leaves any error in it.
func (h *heldConn) process(ctx context.Context, client *redis.Client, c redis.Cmder) {
	if !h.mu.TryLock() {
		_ = client.Process(ctx, c)
		return
	}
	defer h.mu.Unlock()
	if time.Since(h.taken) > heldFor {
		if h.conn != nil {
			_ = h.conn.Close() // back to the pool, unless it is broken
		}
		h.conn, h.taken = client.Conn(), time.Now()
	}
	if h.conn.Process(ctx, c) != nil {
		h.taken = time.Time{}
	}
}

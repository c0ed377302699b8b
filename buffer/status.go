package buffer

import (
	"time"

	"github.com/cachesync/cachesync/internal/write"
)

// Status returns the buffer's state.
func (b *Buffer) Status() (write.Status, error) {
	b.mu.Lock()
	m := b.meta
	status := write.Status{
		Owner: m.Owning, Pending: m.Last - m.Flushed, Parked: b.parked.count, Bytes: b.used(), MaxBytes: uint64(b.Config.Buffer.MaxSize),
		Accepted: b.accepted.Load(), Commits: b.commits.Load(),
	}
	b.mu.Unlock()
	oldest, _, err := b.store.entries(m.Flushed, m.Last, 1)
	if len(oldest) > 0 {
		status.OldestSeconds = time.Since(oldest[0].accepted).Seconds()
	}
	return status, err
}

package buffer

import (
	"context"
	"time"

	"github.com/cachesync/cachesync/internal/write"
)

// Look asks MySQL how far the store is flushed, which one that was not closed may not know.
func (b *Buffer) Look(ctx context.Context) error {
	unlock, err := b.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	books, err := b.readBooks(ctx)
	if err != nil {
		return err
	}
	return b.advance(books.sequence)
}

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

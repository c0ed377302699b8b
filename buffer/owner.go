package buffer

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/write"
)

// stalledAfter is how long a process that is stopping keeps trying a MySQL that fails.
const stalledAfter = 3 * time.Second

var errLate = errors.New("another process took the buffer over before this write was flushed, so newer writes may have come first")

// arbitrate compares what MySQL says of the owner with what this store does, acts on that,
// and reports whether this process may flush.
func (b *Buffer) arbitrate(ctx context.Context) (owner bool, err error) {
	books, err := b.readBooks(ctx)
	if err != nil {
		return false, err
	}
	m := b.snapshot()
	mine := books.buffer == m.ID
	if mine && books.run != b.run && b.claimed && books.epoch > m.Epoch {
		// A copy of this store has started elsewhere. The sequence number is the copy's from now on.
		b.stopServing()
		b.Log.Error("another process runs on a copy of data_dir, and has taken the buffer over")
		if err := b.update(pebble.Sync, func(m *meta) { m.ID, m.Owning = rand.Text(), false }); err != nil {
			return false, err
		}
		return b.arbitrate(ctx)
	}
	if err := b.advance(books.sequence); err != nil {
		return false, err
	}
	wentBack := m.Owning && books.epoch < m.Epoch // a failover lost the claim
	if !mine && !wentBack {
		if err := b.stepAside(ctx); err != nil {
			return false, err
		}
		if books.buffer != "" && b.SawOwner != nil {
			b.SawOwner(books.address)
		}
		if books.buffer != "" || b.leaving || b.Address == "" {
			return false, nil
		}
	}
	if books.run != b.run || books.epoch != m.Epoch {
		if err := b.claim(ctx, books.epoch); errors.Is(err, errMoved) {
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
	if !b.serving.Load() && !b.leaving && b.Address != "" {
		if err := pace.Sleep(ctx, write.Vacancy); err != nil {
			return false, err
		}
		b.forget()
		b.serving.Store(true)
		b.Log.Info("this process owns the write buffer")
	}
	return true, nil
}

func (b *Buffer) stopServing() {
	b.turn.Lock()
	defer b.turn.Unlock()
	b.serving.Store(false)
}

// stepAside parks what a process holds that is not the owner. Flushing it could undo newer writes.
func (b *Buffer) stepAside(ctx context.Context) error {
	b.stopServing()
	if b.snapshot().Owning {
		b.Log.Warn("another process has taken the write buffer over")
		if err := b.update(pebble.Sync, func(m *meta) { m.Owning = false }); err != nil {
			return err
		}
	}
	for m := b.snapshot(); m.Flushed < m.Last; m = b.snapshot() {
		if err := b.flushBatch(ctx, errLate); err != nil {
			return err
		} else if b.snapshot().Flushed == m.Flushed {
			return errMoved
		}
	}
	return nil
}

// claim takes the buffer from the owner of an epoch. Sequence numbers go on from the highest of
// any store, so that receipts have one order.
func (b *Buffer) claim(ctx context.Context, seen uint64) error {
	m := b.snapshot()
	epoch, sequence := max(seen, m.Epoch)+1, m.Flushed
	err := write.Transact(ctx, b.Source, func(tx *sql.Tx) (err error) {
		// This waits for a flush that is under way, and the number is read after it.
		if err := b.setOwner(ctx, tx, seen, epoch, m.ID); err != nil {
			return err
		}
		if !b.serving.Load() && m.Flushed == m.Last {
			sequence, err = highestSequence(ctx, tx, m)
		}
		if err == nil {
			err = b.moveSequence(ctx, tx, m, sequence, true)
		}
		return err
	})
	if err == nil {
		err = b.advance(sequence)
	}
	if err == nil && seen != m.Epoch {
		err = b.importReceipts(ctx, m)
	}
	if err != nil {
		return err
	}
	b.claimed = true
	return b.update(pebble.Sync, func(m *meta) { m.Epoch, m.Owning = epoch, true })
}

// release lets any process claim the buffer. Nothing is pending.
func (b *Buffer) release(ctx context.Context) error {
	m := b.snapshot()
	err := write.Transact(ctx, b.Source, func(tx *sql.Tx) error { return b.setOwner(ctx, tx, m.Epoch, m.Epoch, "") })
	if err != nil {
		return err
	}
	return b.update(pebble.Sync, func(m *meta) { m.Owning = false })
}

// HandOver stops taking writes, drains, and lets another process own the buffer. If it fails,
// the writes stay on disk and this store stays the owner.
func (b *Buffer) HandOver(ctx context.Context) error {
	unlock, err := b.lock(ctx)
	if err != nil {
		return err
	}
	b.leaving = true
	b.stopServing()
	unlock()
	if !b.snapshot().Owning {
		return nil
	}
	return b.drain(ctx, stalledAfter)
}

// Adopt takes the buffer from an owner that is gone, whatever that had not flushed.
// A process without a gateway then leaves it to the first that has one.
func (b *Buffer) Adopt(ctx context.Context) error {
	unlock, err := b.lock(ctx)
	if err != nil {
		return err
	}
	owner, err := b.arbitrate(ctx)
	if err == nil && !owner {
		var books books
		if books, err = b.readBooks(ctx); err == nil {
			err = b.claim(ctx, books.epoch)
		}
	}
	unlock()
	if err != nil {
		return err
	}
	return b.step(ctx, func() {}, false)
}

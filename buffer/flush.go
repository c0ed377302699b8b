package buffer

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cachesync/cachesync/internal/health"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/write"
)

const (
	// One transaction takes this many writes, and stops after this many bytes.
	maxFlush      = 16384
	maxFlushBytes = 4 << 20

	standbyEvery = 100 * time.Millisecond // how often a process that is not the owner looks whether it could be
	idleEvery    = 500 * time.Millisecond // and the owner, whether it still is and MySQL still has its writes
	retryEvery   = 200 * time.Millisecond
)

// flusher is the state that Buffer.round guards.
type flusher struct {
	claimed  bool // this process has been the owner
	leaving  bool // it is not to be again
	retained []mark
	reviewed time.Time // when retries were last looked at; zero if every one must be
}

// signal leaves word in a channel that has room for one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (b *Buffer) keepFlushing(ctx context.Context, job *health.Job, ready func()) error {
	every := b.Config.Buffer.FlushEvery
	var due, look time.Time
	for hurried := false; ; {
		now, m := time.Now(), b.snapshot()
		flush := hurried || !now.Before(due)
		if flush {
			due = now.Add(every)
		}
		if flush && m.Flushed < m.Last || b.inDoubt() || !now.Before(look) {
			look = now.Add(pace.Beat(idleEvery))
			if err := b.step(ctx, ready, flush); err != nil {
				ready() // its gateway can serve the other caches meanwhile
				return err
			}
			job.Working()
		}
		var written <-chan struct{}
		pause := min(time.Until(due), standbyEvery)
		switch after := b.snapshot(); {
		case flush && after.Flushed < m.Last && after.Flushed > m.Flushed:
			due, pause = now, 0 // the rest of a backlog
		case after.Flushed == after.Last && !b.inDoubt():
			written, pause = b.written, time.Until(look)
		}
		hurried = false
		select {
		case <-b.hurry:
			hurried = true
		case <-written:
			if late := time.Since(due); late > 0 { // the flushes that were slept through had nothing to do
				due = due.Add(late.Truncate(every) + every)
			}
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
	}
}

// inDoubt reports whether turns are waiting for the flusher to hear from MySQL.
func (b *Buffer) inDoubt() bool { return !b.serving.Load() || b.mysqlSlow.Load() }

// step is one round: it learns where MySQL stands, and may flush one batch.
func (b *Buffer) step(ctx context.Context, knowsOwner func(), flush bool) error {
	unlock, err := b.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	owner, err := b.arbitrate(ctx)
	if err != nil {
		return err
	}
	knowsOwner()
	if owner && flush {
		if err := b.flushBatch(ctx, nil); err != nil {
			return err
		}
	}
	if m := b.snapshot(); owner && m.Flushed == m.Last && (b.leaving || b.Address == "") {
		_ = b.settle(ctx) // failing that, the stream deletes the keys
		return b.release(ctx)
	}
	return errors.Join(b.tidy(ctx), b.reviewRetries(ctx))
}

// Flush is Drain for the owner.
func (b *Buffer) Flush(ctx context.Context) error {
	if !b.serving.Load() {
		return write.ErrNotOwner
	}
	return b.Drain(ctx)
}

// Drain returns once every write that this store has acknowledged is in MySQL or parked.
// It outlasts MySQL's failures, so give it a deadline.
func (b *Buffer) Drain(ctx context.Context) error { return b.drain(ctx, time.Duration(1<<62)) }

// drain also gives up once it has been failing for patience.
func (b *Buffer) drain(ctx context.Context, patience time.Duration) error {
	var failure error
	for last, worked := b.snapshot().Last, time.Now(); ; {
		err := b.step(ctx, func() {}, true)
		flushed := b.snapshot().Flushed
		switch {
		case err == nil && flushed >= last:
			return nil
		case err == nil:
			worked = time.Now()
			continue
		case failure == nil || ctx.Err() == nil:
			failure = err
		}
		if time.Since(worked) > patience || pace.Sleep(ctx, retryEvery) != nil {
			return write.Unavailable(fmt.Errorf("%d writes are still on disk, waiting for MySQL: %w", last-min(last, flushed), failure))
		}
	}
}

// flushBatch moves MySQL's sequence number past the next entries. It makes them in the same
// transaction, or if there is a reason parks them all.
func (b *Buffer) flushBatch(ctx context.Context, reason error) error {
	m := b.snapshot()
	if m.Flushed == m.Last {
		return nil
	}
	entries, reached, err := b.store.entries(m.Flushed, m.Last, maxFlush)
	if err != nil {
		return err
	}
	var changes []*write.Change
	refused := map[int]string{}
	for i, e := range entries {
		if reason == nil {
			changes = append(changes, &e.Change)
		} else {
			refused[i] = reason.Error()
		}
	}
	batch, err := b.catalog.Prepare(ctx, changes)
	if err != nil {
		return err
	}
	err = write.Transact(ctx, b.Source, func(tx *sql.Tx) error {
		if err := b.moveSequence(ctx, tx, m, reached, reason == nil); err != nil {
			return err
		}
		if len(changes) > 0 {
			if err := saveReceipts(ctx, tx, m, reached, entries); err != nil {
				return err
			}
			if err := batch.Make(ctx, tx); err != nil {
				return err
			}
			refused = batch.Refused
		}
		return b.park(m.Flushed, entries, refused)
	})
	if errors.Is(err, errMoved) { // the next round sees what happened
		return nil
	} else if err != nil {
		return err
	}
	b.commits.Add(1)
	return b.advance(reached)
}

// advance notes MySQL's sequence number, which a failover may have taken back.
func (b *Buffer) advance(sequence uint64) error {
	m := b.snapshot()
	switch {
	case sequence == m.Flushed:
		return nil
	case sequence < m.Flushed:
		b.Log.Warn("MySQL lacks writes that it had taken, as after a failover; they are flushed again",
			"writes", m.Flushed-sequence, "no_longer_kept", m.Trimmed-min(m.Trimmed, sequence))
		b.retained = nil
		// These are flushed again, which stands for their retries too.
		if err := b.store.db.DeleteRange(recordKey(retriedRecord, sequence+1), []byte{retriedRecord + 1}, pebble.NoSync); err != nil {
			return err
		}
	}
	if sequence > m.Last { // numbers go on from another owner's, or the store is an old copy
		b.turn.Lock()
		b.mu.Lock()
		b.meta.Last = max(b.meta.Last, sequence)
		b.mu.Unlock()
		b.turn.Unlock()
	}
	err := b.update(pebble.NoSync, func(m *meta) {
		m.Flushed, m.Settled, m.Trimmed = sequence, min(m.Settled, sequence), min(m.Trimmed, sequence)
	})
	if sequence < m.Flushed {
		b.forget()
		return errors.Join(err, b.measure(), b.recountParked())
	}
	return errors.Join(err, b.addParked(m.Flushed, sequence))
}

package buffer

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cachesync/cachesync/internal/write"
)

const retryLost = "it was retried, but MySQL has lost that, as after a failover"

var errNotMade = errors.New("the write was not made")

// Retry makes a parked write now, straight in MySQL, so that a process that is no longer
// the owner can too. It returns MySQL's reason if the write stays parked.
func (b *Buffer) Retry(ctx context.Context, id uint64) (reason string, err error) {
	receipt := b.retryReceipt(id)
	return b.resolve(ctx, id, func(e *entry) (string, error) {
		batch, err := b.catalog.Prepare(ctx, []*write.Change{&e.Change})
		if err != nil {
			return "", err
		}
		err = b.once(ctx, receipt, func(tx *sql.Tx) error {
			if err := batch.Make(ctx, tx); err != nil || len(batch.Refused) == 0 {
				return err
			}
			return errNotMade
		})
		if errors.Is(err, errNotMade) {
			return batch.Refused[0], nil
		} else if err != nil {
			return "", err
		}
		_ = b.evict(ctx, []*entry{e})                                                                                    // failing that, the stream does
		return "", b.store.db.Set(recordKey(retriedRecord, id), noted(e, retryNote(receipt, time.Now())), pebble.NoSync) // resolve syncs
	})
}

func (b *Buffer) retryReceipt(id uint64) write.Receipt {
	return write.ReceiptOf(strconv.FormatUint(id, 10), b.snapshot().ID)
}

func retryNote(receipt write.Receipt, made time.Time) string {
	return string(receipt[:]) + strconv.FormatInt(made.Unix(), 10)
}

func parseRetryNote(note string) (receipt write.Receipt, made time.Time) {
	seconds, _ := strconv.ParseInt(note[copy(receipt[:], note):], 10, 64) // a damaged one is reviewed as old
	return receipt, time.Unix(seconds, 0)
}

// once calls do unless MySQL has the receipt.
func (b *Buffer) once(ctx context.Context, receipt write.Receipt, do func(*sql.Tx) error) error {
	return write.Transact(ctx, b.Source, func(tx *sql.Tx) error {
		_, err := write.Once(ctx, tx, b.Config.Name, receipt, 0, func() (int64, error) { return 0, do(tx) })
		return err
	})
}

// reviewRetries parks again the retried writes whose receipts MySQL lacks: no sequence number shows
// that a failover lost those. Each is kept as long as a flushed entry. The caller holds round.
func (b *Buffer) reviewRetries(ctx context.Context) (err error) {
	all, now := b.reviewed.IsZero(), time.Now()
	if now.Sub(b.reviewed) < markEvery {
		return nil
	}
	unread := b.eachNoted(retriedRecord, 0, math.MaxInt64, func(e *entry, note string, _ int) bool {
		receipt, made := parseRetryNote(note)
		if old := now.Sub(made) > retainFor; old || all {
			err = b.reviewRetry(ctx, e, receipt, old)
		}
		return err == nil
	})
	if err = errors.Join(err, unread); err == nil {
		b.reviewed = now
	}
	return err
}

func (b *Buffer) reviewRetry(ctx context.Context, e *entry, receipt write.Receipt, old bool) error {
	err := b.once(ctx, receipt, func(*sql.Tx) error { return errNotMade })
	lost := errors.Is(err, errNotMade)
	if !lost && (err != nil || !old) {
		return err
	}
	batch := b.store.db.NewBatch()
	defer batch.Close()
	_ = batch.Delete(recordKey(retriedRecord, e.sequence), nil)
	if lost {
		_ = batch.Set(recordKey(parkedRecord, e.sequence), noted(e, retryLost), nil)
	}
	if err := batch.Commit(pebble.Sync); err != nil {
		return err
	}
	if lost {
		return b.addParked(e.sequence-1, e.sequence)
	}
	_ = write.Forget(ctx, b.Source, b.Config.Name, receipt) // one that stays does no harm
	return nil
}

package buffer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// Parked is a write that was acknowledged and could not be made.
type Parked struct {
	ID       uint64             `json:"id"`
	Cache    string             `json:"cache"`
	Key      string             `json:"key"`
	Table    string             `json:"table"`
	Kind     string             `json:"kind"`
	Columns  map[string]*string `json:"columns"` // values, or an increment; null for NULL
	Accepted time.Time          `json:"accepted"`
	Reason   string             `json:"reason"`
}

// park records refusals before their transaction commits. They count only once MySQL's sequence
// number has passed them, and those of an earlier attempt that it has not passed are void.
func (b *Buffer) park(flushed uint64, entries []*entry, refused map[int]string) error {
	batch := b.store.db.NewBatch()
	defer batch.Close()
	err := b.store.iterate(parkedRecord, flushed, math.MaxInt64, func(it *pebble.Iterator) error {
		if it.First() {
			return batch.DeleteRange(recordKey(parkedRecord, flushed+1), []byte{parkedRecord + 1}, nil)
		}
		return nil
	})
	for i, reason := range refused {
		_ = batch.Set(recordKey(parkedRecord, entries[i].sequence), noted(entries[i], reason), nil)
	}
	if err != nil || batch.Empty() {
		return err
	}
	return batch.Commit(pebble.Sync)
}

func noted(e *entry, note string) []byte { return e.encode(appendText(nil, note)) }

// eachNoted visits the parked or retried writes in (after, through] until visit returns false.
func (b *Buffer) eachNoted(kind byte, after, through uint64, visit func(e *entry, note string, size int) bool) error {
	return b.store.iterate(kind, after, through, func(it *pebble.Iterator) error {
		for more := it.First(); more; more = it.Next() {
			d := newDecoder(it.Value())
			note := d.text()
			if e, err := d.entry(sequenceOf(it.Key())); err != nil || !visit(e, note, len(it.Value())) {
				return err
			}
		}
		return nil
	})
}

// tally is how many writes are parked, and the bytes of their records.
type tally struct{ count, bytes uint64 }

// noticeParked tallies the parked writes in (after, through], and withdraws them from the rows that are remembered.
func (b *Buffer) noticeParked(after, through uint64) (found tally, err error) {
	err = b.eachNoted(parkedRecord, after, through, func(e *entry, _ string, size int) bool {
		found = tally{found.count + 1, found.bytes + uint64(size)}
		if b.rows.remembers(e.Key) {
			b.forget(e.Key)
		}
		return true
	})
	if found.count > 0 {
		b.Log.Warn("writes are parked; see `cachesync buffer parked`", "writes", found.count)
	}
	return found, err
}

// addParked counts the parked writes in (after, through], which must not have been counted yet.
func (b *Buffer) addParked(after, through uint64) error {
	found, err := b.noticeParked(after, through)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.parked = tally{b.parked.count + found.count, b.parked.bytes + found.bytes}
	return err
}

// recountParked counts every parked write anew.
func (b *Buffer) recountParked() error {
	found, err := b.noticeParked(0, b.snapshot().Flushed)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.parked = found
	return err
}

// Parked returns up to limit of the parked writes after an ID, oldest first.
func (b *Buffer) Parked(after uint64, limit int) (parked []Parked, err error) {
	err = b.eachNoted(parkedRecord, after, b.snapshot().Flushed, func(e *entry, reason string, _ int) bool {
		p := Parked{e.sequence, e.Cache, e.Key, e.Table.String(), e.Kind.String(), map[string]*string{}, e.accepted, reason}
		for _, cell := range e.Cells {
			if p.Columns[cell.Column] = &cell.Text; cell.Null {
				p.Columns[cell.Column] = nil
			}
		}
		parked = append(parked, p)
		return len(parked) < limit
	})
	return parked, err
}

// resolve calls decide with a parked write. That returns a reason to keep it parked, or none.
func (b *Buffer) resolve(ctx context.Context, id uint64, decide func(*entry) (reason string, err error)) (reason string, err error) {
	unlock, err := b.lock(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	var e *entry
	var size int
	err = b.eachNoted(parkedRecord, id-1, min(id, b.snapshot().Flushed), func(found *entry, _ string, n int) bool { e, size = found, n; return false })
	if err != nil || e == nil {
		return "", errors.Join(err, fmt.Errorf("no parked write has the id %d", id))
	}
	if reason, err = decide(e); err != nil {
		return "", err
	}
	var kept []byte
	if reason == "" {
		err = b.store.db.Delete(recordKey(parkedRecord, id), pebble.Sync)
	} else {
		kept = noted(e, reason)
		err = b.store.db.Set(recordKey(parkedRecord, id), kept, pebble.Sync)
	}
	if err != nil {
		return "", err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.parked.bytes += uint64(len(kept)) - uint64(size); kept == nil {
		b.parked.count--
	}
	return reason, nil
}

// Drop discards a parked write.
func (b *Buffer) Drop(ctx context.Context, id uint64) error {
	_, err := b.resolve(ctx, id, func(*entry) (string, error) {
		return "", b.store.db.Delete(recordKey(logRecord, id), pebble.NoSync) // or a failover would bring it back
	})
	return err
}

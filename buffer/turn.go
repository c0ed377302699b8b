package buffer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/write"
	"github.com/cachesync/cachesync/sink"
)

// maxTurn is the number of items after which a turn takes no further job.
const maxTurn = 1024

func (b *Buffer) takeTurns(ctx context.Context) {
	defer close(b.stopped)
	for {
		var jobs []*job
		var items []*item
		for len(jobs) == 0 || len(items) < maxTurn && len(b.jobs) > 0 {
			select {
			case j := <-b.jobs:
				jobs = append(jobs, j)
				for i := range j.items {
					items = append(items, &j.items[i])
				}
			case <-ctx.Done():
				return
			}
		}
		if err := b.takeTurn(ctx, items); err != nil {
			for _, it := range items {
				it.Result = write.Result{Err: err}
			}
		}
		for _, j := range jobs {
			close(j.done)
		}
	}
}

// turn is the writes that share an fsync.
type turn struct {
	batch     *pebble.Batch
	now       time.Time
	last, end uint64 // as in Buffer, with the turn's entries
	room      int64  // under buffer.max_size
	answers   map[write.Receipt]int64
	encoded   []byte
}

func (b *Buffer) takeTurn(ctx context.Context, items []*item) error {
	b.turn.Lock()
	defer b.turn.Unlock()
	b.mu.Lock()
	t := turn{now: time.Now(), last: b.meta.Last, end: b.end, room: b.Config.Buffer.MaxSize - int64(b.used())}
	first, flushed, settled, broken := t.last, b.meta.Flushed, b.meta.Settled, b.broken
	b.mu.Unlock()
	if !b.serving.Load() {
		return write.ErrNotOwner
	} else if broken != nil {
		return write.Unavailable(broken)
	}
	var released []*row
	all := b.rows.begin(items, t.now)
	defer func() { b.rows.end(all, released) }()
	holding, err := b.refresh(ctx, all, t.now)
	if err != nil {
		return write.Unavailable(err)
	}
	t.batch = b.store.db.NewBatch()
	defer t.batch.Close()
	for _, it := range items {
		it.Err = it.row.explain(b.serve(&t, it))
	}
	if t.last > first {
		err := t.batch.Commit(pebble.Sync)
		b.mu.Lock()
		b.meta.Last, b.end, b.broken = t.last, t.end, err
		b.mu.Unlock()
		if err != nil {
			return fmt.Errorf("the write may or may not be on disk: %w", err)
		}
		b.accepted.Add(t.last - first)
		signal(b.written)
	}
	if t.last-flushed >= maxFlush || t.room < b.Config.Buffer.MaxSize/2 {
		signal(b.hurry)
	}
	released = b.show(ctx, all, holding, settled, t.now)
	return nil
}

// explain adds to an error why its row is not known.
func (r *row) explain(err error) error {
	if !errors.Is(err, write.ErrUnknownRow) {
		return err
	}
	if r.failure == nil {
		return write.Unavailable(errors.New("the column has no value until MySQL has inserted the row: call CS.FLUSH first"))
	}
	return write.Unavailable(fmt.Errorf("%w: %w", write.ErrUnknownRow, r.failure))
}

func (b *Buffer) serve(t *turn, it *item) (err error) {
	r, e := it.row, entry{sequence: t.last + 1, offset: t.end, accepted: t.now}
	if it.ID != "" {
		e.receipt = write.ReceiptOf(it.ID, it.Key)
		var repeated bool
		if it.N, repeated = t.answers[e.receipt]; repeated {
			return nil
		}
		if it.N, repeated, err = b.store.answered(e.receipt, t.last); err != nil {
			return write.Unavailable(err)
		} else if repeated {
			return nil
		}
	}
	switch {
	case r.target == nil:
		return write.Unavailable(r.failure)
	case it.read:
		it.value, it.whole, err = r.target.Value(&b.rows.arena, r.Row)
		return err
	}
	r.written = t.now
	change, answer, err := r.target.Check(&it.Request, r.Row)
	if change == nil {
		return err
	}
	e.Change, e.answer = *change, answer
	t.encoded = e.encode(t.encoded[:0])
	size := int64(len(t.encoded))
	switch {
	case size > t.room:
		return fmt.Errorf("%w: it has reached buffer.max_size; `cachesync buffer status` says what it is waiting for", write.ErrFull)
	case b.diskRoom.Add(-size) < 0:
		return fmt.Errorf("%w: the disk of data_dir has too little free space", write.ErrFull)
	}
	b.store.appendEntry(t.batch, &e, t.encoded)
	r.target.Apply(&r.Row, change)
	t.last, t.end, t.room = e.sequence, t.end+uint64(size), t.room-size
	r.last, r.changed, it.N = e.sequence, true, answer
	if it.ID != "" {
		if t.answers == nil {
			t.answers = map[write.Receipt]int64{}
		}
		t.answers[e.receipt] = answer
	}
	return nil
}

// show puts the rows in Redis, and gives up those that nobody is writing to. No answer
// depends on it, since this process answers for every key that Redis could have wrong.
func (b *Buffer) show(ctx context.Context, all []*row, holding bool, settled uint64, now time.Time) (released []*row) {
	var values []sink.Shown
	for _, r := range all {
		shown := sink.Shown{Key: r.key, Format: r.cache.Format}
		active := r.target != nil && (r.last > settled || now.Sub(r.written) < trustFor)
		if active && !r.changed && r.current {
			continue
		}
		if active {
			if value, whole, _ := r.target.Value(&b.rows.arena, r.Row); whole {
				shown.Value = value
			}
		}
		if r.changed, values = false, append(values, shown); !shown.Value.Exists() {
			released = append(released, r)
		}
	}
	if len(values) == 0 || holding && nil == b.withRedis(ctx, func(ctx context.Context) error { return b.rows.holder.Show(ctx, values) }) {
		return released
	}
	keys := map[*config.Cache][]string{}
	for _, r := range all {
		keys[r.cache] = append(keys[r.cache], r.key)
	}
	for cache := range keys { // a full Redis still deletes
		_ = b.withRedis(ctx, func(ctx context.Context) error { return b.Sink.Delete(ctx, &cache.Definition, keys[cache]) })
	}
	return nil
}

package buffer

import (
	"context"
	"time"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/reader"
	"github.com/cachesync/cachesync/internal/write"
	"github.com/cachesync/cachesync/schema"
)

// completeWithin is how long a read waits for MySQL to fill in the columns of a new row.
const completeWithin = time.Second

// job is one caller's part of a turn.
type job struct {
	items []item
	done  chan struct{}
}

// item is a write, or a read of a Request's key.
type item struct {
	read bool
	write.Request
	write.Result
	value schema.Value
	whole bool
	row   *row
}

// submit returns the items once they have had their turn.
func (b *Buffer) submit(ctx context.Context, items []item) ([]item, error) {
	j := &job{items: items, done: make(chan struct{})}
	select {
	case b.jobs <- j:
	case <-b.stopped:
		return nil, write.ErrNotOwner
	case <-ctx.Done():
		return nil, write.Unavailable(ctx.Err())
	}
	select {
	case <-j.done:
	case <-b.stopped:
	}
	select {
	case <-j.done:
		return j.items, nil
	default:
		return nil, write.ErrNotOwner
	}
}

// Write makes writes in order, and returns once those that it accepted are on disk.
func (b *Buffer) Write(ctx context.Context, requests []write.Request) []write.Result {
	var items []item
	err := write.ErrNotOwner
	if b.serving.Load() {
		items = make([]item, len(requests))
		for i := range requests {
			items[i].Request = requests[i]
		}
		items, err = b.submit(ctx, items)
	}
	results := make([]write.Result, len(requests))
	for i := range results {
		if results[i].Err = err; err == nil {
			results[i] = items[i].Result
		}
	}
	return results
}

// Read returns each key's row with its pending writes. Keys that have none are left to ordinary.
func (b *Buffer) Read(ctx context.Context, cache *config.Cache, keys []string, ordinary reader.ReadFunc) ([]schema.Value, error) {
	mine, err := b.answersFor(keys)
	if err != nil {
		return nil, err
	}
	var items []item
	var others []string
	for i, key := range keys {
		if mine[i] {
			items = append(items, item{read: true, Request: write.Request{Cache: cache, Key: key}})
		} else {
			others = append(others, key)
		}
	}
	var rest []schema.Value
	if len(others) > 0 {
		rest, err = ordinary(ctx, others)
	}
	if err != nil || len(items) == 0 {
		return rest, err
	}
	if items, err = b.readWhole(ctx, items); err != nil {
		return nil, err
	}
	values := make([]schema.Value, len(keys))
	for i := range values {
		if mine[i] {
			values[i], items = items[0].value, items[1:]
		} else {
			values[i], rest = rest[0], rest[1:]
		}
	}
	return values, nil
}

// answersFor tells the keys that an ordinary read would get wrong, or would wait for as if leased.
func (b *Buffer) answersFor(keys []string) (mine []bool, err error) {
	if !b.serving.Load() {
		return nil, write.ErrNotOwner
	}
	m, mine := b.snapshot(), make([]bool, len(keys))
	var h *history
	for i := 0; i < len(keys) && err == nil; i++ {
		if mine[i] = b.rows.held(keys[i]); mine[i] || m.Settled == m.Last {
			continue
		}
		if h == nil {
			if h, err = b.history(); err != nil {
				return nil, err
			}
			defer h.close()
		}
		mine[i], err = h.unsettled(keys[i])
	}
	return mine, err
}

// readWhole flushes early if that is the only way to know a column, such as a time of creation.
func (b *Buffer) readWhole(ctx context.Context, items []item) (read []item, err error) {
	for flushed := false; ; flushed = true {
		if items, err = b.submit(ctx, items); err != nil {
			return nil, err
		}
		whole := true
		for i := range items {
			if items[i].Err != nil {
				return nil, items[i].Err
			}
			whole = whole && items[i].whole
		}
		if whole || flushed {
			return items, nil
		}
		brief, cancel := context.WithTimeout(ctx, completeWithin)
		err := b.Drain(brief)
		cancel()
		if err != nil { // the row goes without those columns
			return items, nil
		}
	}
}

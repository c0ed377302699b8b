package buffer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/health"
	"github.com/cachesync/cachesync/internal/pace"
)

const (
	retainFor   = 10 * time.Minute
	markEvery   = 5 * time.Second
	upkeepEvery = 250 * time.Millisecond

	// diskReserve is left to Pebble. On a disk that is really full it blocks writers, or ends the process.
	diskReserve = 128 << 20
)

// mark says that entries were settled by a time.
type mark struct {
	at               time.Time
	sequence, offset uint64
}

func (b *Buffer) upkeep(ctx context.Context, job *health.Job) error {
	return pace.Every(ctx, upkeepEvery, func() error {
		if b.redisSlow.Load() && b.Sink.Ping(ctx) == nil {
			b.redisSlow.Store(false)
		}
		if err := b.checkDisk(); err != nil {
			return err
		}
		if b.diskRoom.Load() <= 0 {
			job.Failing(fmt.Errorf("writes are refused, as the disk of %s has less than %d MiB free", Dir(b.Config), diskReserve>>20))
		} else {
			job.Working()
		}
		return nil
	})
}

func (b *Buffer) checkDisk() error {
	usage, err := b.fs.GetDiskUsage(Dir(b.Config))
	if err == nil {
		b.diskRoom.Store((int64(usage.AvailBytes) - diskReserve) / 3) // a write goes to the log and to a table, which is compacted
	}
	return err
}

// used returns the bytes that count against buffer.max_size. The caller holds mu.
func (b *Buffer) used() uint64 { return b.end - b.start + b.parked.bytes }

// offsetAfter returns the offset of the first entry after a sequence number, or of the log's end.
func (b *Buffer) offsetAfter(sequence uint64) (uint64, error) {
	b.mu.Lock()
	last, end := b.meta.Last, b.end
	b.mu.Unlock()
	first, _, err := b.store.entries(sequence, last, 1)
	if len(first) > 0 {
		return first[0].offset, nil
	}
	return end, err
}

// measure finds where the entries that are not settled begin.
func (b *Buffer) measure() error {
	start, err := b.offsetAfter(b.snapshot().Settled)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.start = start
	return err
}

// tidy settles and trims. Redis being down is the stream's to report, and must not slow flushing.
func (b *Buffer) tidy(ctx context.Context) error {
	if err := b.settle(ctx); err != nil && !errors.Is(err, errRedis) {
		return err
	}
	b.mu.Lock()
	m, end, spare := b.meta, b.end, uint64(b.Config.Buffer.MaxSize)-min(uint64(b.Config.Buffer.MaxSize), b.parked.bytes)
	now := mark{time.Now(), m.Settled, b.start}
	b.mu.Unlock()
	if n := len(b.retained); n == 0 || now.at.Sub(b.retained[n-1].at) > markEvery || now.offset-b.retained[n-1].offset > spare/16 {
		b.retained = append(b.retained, now)
	}
	through := m.Trimmed
	kept, err := b.offsetAfter(through)
	for len(b.retained) > 0 && (now.at.Sub(b.retained[0].at) > retainFor || kept+spare < end || b.diskRoom.Load() <= 0) {
		through, kept, b.retained = b.retained[0].sequence, b.retained[0].offset, b.retained[1:]
	}
	if err != nil || through <= m.Trimmed {
		return err
	}
	b.mu.Lock()
	b.meta.Trimmed = through
	trimmed := b.meta
	b.mu.Unlock()
	return b.store.trim(m.Trimmed, trimmed)
}

var errRedis = errors.New("flushed keys could not be deleted from Redis")

// settle deletes the keys of flushed entries, as the stream will too, but not before reads depend on it.
func (b *Buffer) settle(ctx context.Context) error {
	for m := b.snapshot(); m.Settled < m.Flushed; m = b.snapshot() {
		if b.withRedis(ctx, b.Sink.Ping) != nil {
			return errRedis
		}
		entries, reached, err := b.store.entries(m.Settled, m.Flushed, maxFlush)
		if err != nil {
			return err
		}
		if b.evict(ctx, entries) != nil {
			return errRedis
		}
		if err := errors.Join(b.update(pebble.NoSync, func(m *meta) { m.Settled = reached }), b.measure()); err != nil {
			return err
		}
	}
	return nil
}

func (b *Buffer) evict(ctx context.Context, entries []*entry) error {
	keys, seen := map[string][]string{}, map[string]bool{}
	for _, e := range entries {
		if !seen[e.Key] {
			seen[e.Key], keys[e.Cache] = true, append(keys[e.Cache], e.Key)
		}
	}
	for name := range keys {
		definition := &config.Definition{Name: name} // of a cache that has left the configuration
		if cache := b.Config.Cache(name); cache != nil {
			definition = &cache.Definition
		}
		if err := b.Sink.Delete(ctx, definition, keys[name]); err != nil {
			return err
		}
		for i := 0; b.Forget != nil && i < len(keys[name]); i++ {
			b.Forget(name, keys[name][i])
		}
	}
	return nil
}

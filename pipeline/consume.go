package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/checkpoint/kafkastore"
	"github.com/cachesync/cachesync/internal/broker"
	"github.com/cachesync/cachesync/internal/health"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/sink"
)

const (
	fetchWait   = 2 * time.Second
	commitEvery = 2 * time.Second
)

// RunApply applies this daemon's share of the topic until the context ends. It calls ready once it has joined the group.
func (p *Pipeline) RunApply(ctx context.Context, client *broker.Client, ready func()) error {
	terms := &terms{client: client}
	return p.InGroup(ctx, client, client.ApplyGroup, client.Changes, func(ctx context.Context, share *broker.Share) error {
		p.Stats.Partitions.Store(int64(len(share.Committed)))
		defer p.Stats.Partitions.Store(0)
		ready()

		group, ctx := errgroup.WithContext(ctx)
		consumers := make([]*consumer, 0, len(share.Committed))
		for partition, offset := range share.Committed {
			c := &consumer{Pipeline: p, client: client, terms: terms, partition: partition}
			c.offset.Store(offset)
			consumers = append(consumers, c)
			group.Go(func() error { return p.Monitor.Keep(ctx, fmt.Sprintf("partition %d", partition), c.run) })
			if partition == 0 {
				group.Go(func() error { return p.Background.Run(ctx) })
			}
		}
		var committed map[int]int64
		commit := func() error {
			offsets := map[int]int64{}
			for _, c := range consumers {
				if offset := c.offset.Load(); offset >= 0 {
					offsets[c.partition] = offset
				}
			}
			if !maps.Equal(offsets, committed) && share.Commit(offsets) == nil { // the fences are the truth; this is a copy
				committed = offsets
			}
			return nil
		}
		_ = pace.Every(ctx, commitEvery, commit)
		return cmp.Or(group.Wait(), commit())
	})
}

// consumer feeds one partition of the topic to a worker.
type consumer struct {
	*Pipeline
	client    *broker.Client
	terms     *terms
	partition int
	offset    atomic.Int64 // after the last record known to be applied; negative if none is
}

func (c *consumer) run(ctx context.Context, job *health.Job) error {
	w, err := c.openWorker(ctx, job, c.partition)
	if err != nil {
		return err
	}
	defer w.writer.Close()
	if w.fence != nil {
		c.offset.Store(w.fence.Offset)
	}
	from := c.offset.Load()
	w.partition.progress.Offset = max(from, 0)
	w.findTerm = c.terms.find
	w.applied = func(progress sink.Progress) { c.offset.Store(progress.Offset) }
	return w.run(ctx, func(ctx context.Context) error { return c.fetch(ctx, from, w) })
}

// fetch feeds the worker from an offset on.
func (c *consumer) fetch(ctx context.Context, offset int64, w *worker) (err error) {
	var decoder decoder
	take := func(record broker.Record) error {
		change, err := decoder.decode(record)
		if err == nil {
			err = w.add(ctx, &change)
		}
		if err != nil && !errors.Is(err, errNotOurs) {
			return err
		}
		offset = record.Offset + 1
		if w.partition.progress.Offset = offset; w.partition.isFull() {
			return w.flush(ctx)
		}
		return nil
	}
	for err == nil {
		from, end := offset, int64(0)
		if offset >= 0 {
			end, err = c.client.Fetch(ctx, c.client.Changes, c.partition, offset, fetchWait, take)
		}
		// Whether anything is missing shows in the records themselves.
		if offset < 0 || errors.Is(err, broker.ErrOutOfRange) {
			offset, _, err = c.client.Offsets(ctx, c.client.Changes, c.partition)
		}
		if more := from < offset && offset < end; err == nil && !more {
			err = w.flush(ctx)
		}
	}
	return err
}

// terms finds terms in the checkpoint topic. So a worker applies the capture's
// definitions, whatever its own file says.
type terms struct {
	client *broker.Client
	mu     sync.Mutex
	last   *checkpoint.Term
}

func (t *terms) find(ctx context.Context, number uint64) (*checkpoint.Term, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.last != nil && t.last.Number == number {
		return t.last, nil
	}
	history, err := kafkastore.Open(t.client).History(ctx)
	for _, record := range history {
		if record.Term.Number == number {
			t.last = record.Term
			return t.last, nil
		}
	}
	return nil, err
}

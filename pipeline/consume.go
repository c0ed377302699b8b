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

	"github.com/cachesync/cachesync/cdc"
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

	deliveries := make(chan delivery) // each is a whole batch
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.fetch(ctx, from, deliveries) })
	group.Go(func() error { return w.run(ctx, deliveries) })
	return group.Wait()
}

func (c *consumer) fetch(ctx context.Context, offset int64, deliveries chan<- delivery) (err error) {
	var decoder decoder
	var changes []cdc.Change
	size := 0
	flush := func() error {
		if len(changes) == 0 {
			return nil
		}
		d := delivery{changes, offset}
		changes, size = nil, 0
		return send(ctx, deliveries, d)
	}
	take := func(record broker.Record) error {
		offset = record.Offset + 1
		change, err := decoder.decode(record)
		if errors.Is(err, errNotOurs) {
			return nil
		} else if err != nil {
			return err
		}
		if changes == nil {
			changes = cdc.Spare.Take()
		}
		changes, size = append(changes, change), size+change.Size()
		if len(changes) >= batchWork/mostShares || size >= batchBytes/mostShares {
			return flush()
		}
		return nil
	}
	for err == nil {
		if offset >= 0 {
			_, err = c.client.Fetch(ctx, c.client.Changes, c.partition, offset, fetchWait, take)
		}
		// Whether anything is missing shows in the records themselves.
		if offset < 0 || errors.Is(err, broker.ErrOutOfRange) {
			offset, _, err = c.client.Offsets(ctx, c.client.Changes, c.partition)
		}
		if err == nil {
			err = flush()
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

package pipeline

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/cdc"
	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/health"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/sink"
)

const (
	// Redis idles between a partition's batches, and serves nobody else during one. So a backlog is
	// cut into batches of about 10 ms of its time, or a share of that if several partitions take turns.
	batchWork  = 4000 // see Planner.work
	batchBytes = 2 << 20
	mostShares = 4

	queuedDeliveries = 8
	checkEvery       = time.Second // how often an idle worker looks at its fence
)

// delivery is changes on their way to a worker.
type delivery struct {
	changes []cdc.Change
	next    int64 // the Kafka offset after them
}

// worker applies one partition's changes in order. Both routes use it.
type worker struct {
	*Pipeline
	job       *health.Job
	writer    *sink.Writer
	fence     *sink.Fence // as it was found; nil if there was none
	partition *partition

	// findTerm returns nil for a term of which no record is left.
	findTerm func(ctx context.Context, number uint64) (*checkpoint.Term, error)
	applied  func(sink.Progress)

	// These belong to the goroutine that applies.
	departures  departures
	settled     checkpoint.Place // a mark that every partition has passed
	settledRead time.Time
}

func (p *Pipeline) openWorker(ctx context.Context, job *health.Job, partition int) (*worker, error) {
	writer, fence, err := p.Sink.OpenPartition(ctx, partition)
	if err != nil {
		return nil, err
	}
	return &worker{Pipeline: p, job: job, writer: writer, fence: fence, partition: newPartition(fence)}, nil
}

// run applies deliveries until their channel is closed. The next batch is planned while Redis works on the last.
func (w *worker) run(ctx context.Context, deliveries <-chan delivery) error {
	steps := make(chan *step)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(steps)
		return w.plan(ctx, deliveries, steps)
	})
	group.Go(func() error { return w.apply(ctx, steps) })
	err := group.Wait()
	if errors.Is(err, sink.ErrFenced) {
		w.Stats.Rewinds.Add(1)
		return health.Restart{Reason: "rewinding: " + err.Error()}
	}
	return err
}

func (w *worker) plan(ctx context.Context, deliveries <-chan delivery, steps chan<- *step) error {
	finder := finder{source: w.Source}
	flush := func() error {
		if p := w.partition; p.dirty && finder.answer(ctx, p.planner) {
			p.takeCauses(p.askedAfter)
		}
		if s := w.partition.take(); s != nil {
			return send(ctx, steps, s)
		}
		return nil
	}
	var unknownTerm uint64
	for size := 0; ; {
		var d delivery
		var open bool
		select {
		case d, open = <-deliveries:
		case <-ctx.Done():
			return ctx.Err()
		}
		for i := range d.changes {
			c := &d.changes[i]
			if w.partition.isReplay(c) || c.Place.Term == unknownTerm {
				continue
			}
			if c.Place.Term != w.partition.progress.Place.Term {
				if err := flush(); err != nil {
					return err
				}
				if known, err := w.enter(ctx, c); err != nil {
					return err
				} else if !known { // the term that replaced it resyncs
					unknownTerm = c.Place.Term
					continue
				}
			}
			w.partition.add(c)
			size += c.Size()
		}
		cdc.Spare.Give(d.changes)
		if open {
			w.partition.progress.Offset = d.next
		}
		if len(deliveries) == 0 || size >= batchBytes || w.partition.isFull() {
			size = 0
			if err := flush(); err != nil || !open {
				return err
			}
		}
	}
}

func (w *worker) enter(ctx context.Context, next *cdc.Change) (known bool, err error) {
	term, err := w.findTerm(ctx, next.Place.Term)
	if term == nil {
		return false, err
	}
	var lostAt time.Time
	if w.partition.term == nil && !startsAfresh(next, term) {
		present, err := w.Source.Sample(ctx)
		if err != nil {
			return false, err
		}
		lostAt = present.Time
	}
	w.partition.enter(term, next, lostAt)
	return true, nil
}

func (w *worker) apply(ctx context.Context, steps <-chan *step) error {
	check := time.NewTimer(pace.Beat(checkEvery))
	defer check.Stop()
	for idle := true; ; {
		select {
		case s, open := <-steps:
			if !open {
				return nil
			}
			idle = false
			if err := w.write(ctx, s); err != nil {
				return err
			}
		case <-check.C:
			if idle {
				if err := w.writer.Check(ctx); err != nil {
					return err
				}
			}
			idle = true
			check.Reset(pace.Beat(checkEvery))
		}
	}
}

var errFull = errors.New("redis is at its maxmemory, so changed keys are deleted instead of rewritten: raise maxmemory, or set an eviction policy")

func (w *worker) write(ctx context.Context, s *step) error {
	if err := w.feedFilters(ctx, s); err != nil {
		return err
	}
	full, err := w.writer.Apply(ctx, &s.Batch)
	if err != nil {
		return err
	}
	if full {
		w.job.Failing(errFull)
	} else {
		w.job.Working()
	}
	w.Stats.Applied.Add(int64(s.changes))
	w.applied(s.Progress)
	reloads := slices.ContainsFunc(s.Caches, func(cache sink.CacheOps) bool {
		return slices.ContainsFunc(cache.Ops, func(op sink.Op) bool { return op.Reload })
	})
	if len(s.Causes) > 0 || reloads {
		w.Background.Wake(len(s.Causes) > 0, reloads)
	}
	for _, cache := range s.Caches {
		spareOps.Give(cache.Ops)
	}
	return nil
}

func send[T any](ctx context.Context, to chan<- T, value T) error {
	select {
	case to <- value:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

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

// checkEvery is how often an idle worker looks at its fence.
const checkEvery = time.Second

// worker applies one partition's changes in order. Both routes use it.
type worker struct {
	*Pipeline
	job    *health.Job
	writer *sink.Writer
	fence  *sink.Fence // as it was found; nil if there was none
	steps  chan *step

	// findTerm returns nil for a term of which no record is left.
	findTerm func(ctx context.Context, number uint64) (*checkpoint.Term, error)
	applied  func(sink.Progress)

	// These belong to the goroutine that feeds.
	partition   *partition
	finder      finder
	unknownTerm uint64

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
	return &worker{
		Pipeline: p, job: job, writer: writer, fence: fence, steps: make(chan *step),
		partition: newPartition(fence), finder: finder{source: p.Source},
	}, nil
}

// run applies what feed gives to add, until feed returns. The next batch is planned while Redis works on the last.
func (w *worker) run(ctx context.Context, feed func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(w.steps)
		return feed(ctx)
	})
	group.Go(func() error { return w.apply(ctx) })
	err := group.Wait()
	if errors.Is(err, sink.ErrFenced) {
		w.Stats.Rewinds.Add(1)
		return health.Restart{Reason: "rewinding: " + err.Error()}
	}
	return err
}

// add plans a change. Of its memory, only that of the after image is still needed afterwards.
func (w *worker) add(ctx context.Context, c *cdc.Change) error {
	if w.partition.isReplay(c) || c.Place.Term == w.unknownTerm {
		return nil
	}
	if c.Place.Term != w.partition.progress.Place.Term {
		if err := w.flush(ctx); err != nil {
			return err
		}
		if known, err := w.enter(ctx, c); err != nil {
			return err
		} else if !known { // the term that replaced it resyncs
			w.unknownTerm = c.Place.Term
			return nil
		}
	}
	w.partition.add(c)
	return nil
}

// flush passes on the batch so far, once Redis is done with the one before.
func (w *worker) flush(ctx context.Context) error {
	if p := w.partition; p.dirty && w.finder.answer(ctx, p.planner) {
		p.takeCauses(p.askedAfter)
	}
	if s := w.partition.take(); s != nil {
		return send(ctx, w.steps, s)
	}
	return nil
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

func (w *worker) apply(ctx context.Context) error {
	check := time.NewTimer(pace.Beat(checkEvery))
	defer check.Stop()
	for idle := true; ; {
		select {
		case s, open := <-w.steps:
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

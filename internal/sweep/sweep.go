// Package sweep compares caches with MySQL and puts them right, when changes cannot
// be known row by row. It also does the chores that follow a batch.
package sweep

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/health"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/sink"
)

const (
	// lookEvery is how soon work is noticed that a worker in another process left in Redis.
	lookEvery = 250 * time.Millisecond
	idleEvery = time.Second // for a chore that no cache calls for

	// chunksAtOnce lets Redis and MySQL work at the same time. More only adds to the lag of other changes.
	chunksAtOnce = 2
)

// Sweeper does the background work that batches leave in Redis. One at a time is
// enough for a deployment, and two do no harm.
type Sweeper struct {
	source  *source.Source
	sink    *sink.Sink
	monitor *health.Monitor

	causesLeft, choresLeft chan struct{}
	auditors               []*auditor
	term                   atomic.Pointer[checkpoint.Term] // as last seen

	Sweeps, Removed atomic.Int64 // caches swept, and keys that this deleted or replaced
}

// New returns a sweeper.
func New(src *source.Source, redis *sink.Sink, monitor *health.Monitor) *Sweeper {
	return &Sweeper{source: src, sink: redis, monitor: monitor, causesLeft: make(chan struct{}, 1), choresLeft: make(chan struct{}, 1)}
}

// Wake says that a batch has just left causes or keys to reload.
func (s *Sweeper) Wake(causes, reloads bool) {
	for signal, wanted := range map[chan struct{}]bool{s.causesLeft: causes, s.choresLeft: reloads} {
		if wanted {
			select {
			case signal <- struct{}{}:
			default:
			}
		}
	}
}

// Run works until the context ends.
func (s *Sweeper) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	keep := func(name string, wake <-chan struct{}, needs func(checkpoint.Cache) bool, work func(context.Context) (more bool, err error)) {
		group.Go(func() error {
			return s.monitor.Keep(ctx, name, func(ctx context.Context, job *health.Job) error {
				for ctx.Err() == nil {
					more, err := work(ctx)
					if err != nil {
						return err
					}
					job.Working()
					if !more {
						select {
						case <-wake:
						case <-time.After(s.pause(needs)):
						case <-ctx.Done():
						}
					}
				}
				return nil
			})
		})
	}
	keep("resync", s.causesLeft, nil, s.resync)
	keep("reload", s.choresLeft, func(c checkpoint.Cache) bool { return c.Rewrites() }, newReloader(s).reload)
	keep("delete again", nil, func(c checkpoint.Cache) bool { return c.DeleteAgainAfter > 0 }, s.deleteAgain)
	if len(s.auditors) > 0 {
		defer s.forgetWrong()
		keep("audit", nil, nil, s.audit)
	}
	return group.Wait()
}

// pause returns the time until a job looks for work again. needs, if set, tells the caches that can leave it any.
func (s *Sweeper) pause(needs func(checkpoint.Cache) bool) time.Duration {
	if term := s.term.Load(); term != nil && needs != nil && !slices.ContainsFunc(term.Caches, needs) {
		return pace.Beat(idleEvery)
	}
	return pace.Beat(lookEvery)
}

// Package sweep compares caches with MySQL and puts them right, when changes cannot
// be known row by row. It also does the chores that follow a batch.
package sweep

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/health"
	"github.com/cachesync/cachesync/internal/roster"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/sink"
)

// chunksAtOnce lets Redis and MySQL work at the same time. More only adds to the lag of other changes.
const chunksAtOnce = 2

// Sweeper does the background work that batches leave in Redis. One at a time is
// enough for a deployment, and two do no harm.
type Sweeper struct {
	source  *source.Source
	sink    *sink.Sink
	monitor *health.Monitor

	causesLeft, choresLeft chan struct{}
	auditors               []*auditor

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
func (s *Sweeper) Run(ctx context.Context, duties *roster.Roster) error {
	group, ctx := errgroup.WithContext(ctx)
	keep := func(duty roster.Duty, work func(context.Context) (more bool, err error)) {
		duty.Look = func(ctx context.Context, job *health.Job) (more bool, err error) {
			if more, err = work(ctx); err == nil {
				job.Working()
			}
			return more, err
		}
		group.Go(func() error { return duties.Keep(ctx, duty) })
	}
	keep(roster.Duty{Name: "resync", Wake: s.causesLeft}, func(ctx context.Context) (more bool, err error) {
		state, err := duties.State(ctx)
		if err != nil || len(state.Causes()) == 0 {
			return false, err
		}
		return false, s.resync(ctx)
	})
	keep(roster.Duty{Name: "reload", Wake: s.choresLeft, Needs: func(c checkpoint.Cache) bool { return c.Rewrites() }}, newReloader(s).reload)
	keep(roster.Duty{Name: "delete again", Needs: func(c checkpoint.Cache) bool { return c.DeleteAgainAfter > 0 }}, s.deleteAgain)
	if len(s.auditors) > 0 {
		defer s.forgetWrong()
		keep(roster.Duty{Name: "audit"}, s.audit)
	}
	return group.Wait()
}

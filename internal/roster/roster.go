// Package roster runs the background jobs that find their work in Redis, and rests those that no cache calls for.
package roster

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/health"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/sink"
)

const (
	// LookEvery is how soon work is noticed that another process left in Redis.
	LookEvery = 250 * time.Millisecond

	// A job that no cache calls for can only have what an earlier term left, so its rests double up to this.
	longestRest = 16 * LookEvery
)

// Duty is one job.
type Duty struct {
	Name  string
	Wake  <-chan struct{}             // if set, it ends a rest
	Needs func(checkpoint.Cache) bool // tells the caches that can leave it work; nil if all can

	// Look does the work that there is, and reports whether to look again at once.
	Look func(context.Context, *health.Job) (more bool, err error)
}

// Roster is safe for concurrent use. It learns which caches there are from calls of State.
type Roster struct {
	sink    *sink.Sink
	monitor *health.Monitor

	mu      sync.Mutex
	term    *checkpoint.Term // as last seen; nil unless every partition was in it
	changed chan struct{}    // is closed when that changes
}

// New returns a roster that knows of no term yet.
func New(redis *sink.Sink, monitor *health.Monitor) *Roster {
	return &Roster{sink: redis, monitor: monitor, changed: make(chan struct{})}
}

// State reads the fences. If their term is news, that ends every job's rest.
func (r *Roster) State(ctx context.Context) (*sink.State, error) {
	state, err := r.sink.State(ctx)
	if err == nil {
		r.see(state)
	}
	return state, err
}

func (r *Roster) see(state *sink.State) {
	term := state.Term
	if !state.Whole || slices.ContainsFunc(state.Fences, func(f *sink.Fence) bool { return f.Term.Number != term.Number }) {
		term = nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if term == r.term || term != nil && r.term != nil && term.Number == r.term.Number {
		return
	}
	close(r.changed)
	r.term, r.changed = term, make(chan struct{})
}

// callsFor reports whether a duty may have work coming, and returns what tells when that could change.
func (r *Roster) callsFor(d Duty) (called bool, changed <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.term == nil || d.Needs == nil || slices.ContainsFunc(r.term.Caches, d.Needs), r.changed
}

// Keep does a duty through failures, as health.Monitor.Keep does, until the context ends.
func (r *Roster) Keep(ctx context.Context, d Duty) error {
	return r.monitor.Keep(ctx, d.Name, func(ctx context.Context, job *health.Job) error {
		for rest := LookEvery; ctx.Err() == nil; {
			called, changed := r.callsFor(d) // first, so that a change during the look is not missed
			more, err := d.Look(ctx, job)
			if err != nil {
				return err
			}
			if rest = min(2*rest, longestRest); called || more {
				rest = LookEvery
			}
			if more {
				continue
			}
			select {
			case <-changed:
				rest = LookEvery
			case <-d.Wake:
			case <-time.After(pace.Beat(rest)):
			case <-ctx.Done():
			}
		}
		return nil
	})
}

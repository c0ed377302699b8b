package reader

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cachesync/cachesync/sink"
)

const (
	lanes    = 2   // round trips at once, so that Redis works on one while we work on the other
	fullTrip = 256 // keys that are worth a round trip of their own
)

var errNoRedis = errors.New("the read must go round Redis")

// trips lets concurrent callers share round trips to Redis. A caller that finds a
// lane free makes its own, at once and on its own goroutine. The others gather, and
// go together as soon as one is free.
type trips struct {
	mu      sync.Mutex
	running int
	waiting []*trip
}

type trip struct {
	lookups []*sink.Lookup
	done    chan struct{}
	err     error
}

// read answers lookups, or fails with errNoRedis, ErrClosed or the context's error. After
// a failure the lookups may still be written to.
func (r *Reader) read(ctx context.Context, lookups []*sink.Lookup) error {
	if len(lookups) >= fullTrip {
		return r.send(ctx, lookups)
	}
	t := &r.trips
	t.mu.Lock()
	if t.running < lanes {
		t.running++
		t.mu.Unlock()
		err := r.send(ctx, lookups)
		if next := t.next(); next != nil {
			r.spawn(func() { r.drive(next) })
		}
		return err
	}
	if len(t.waiting) == 0 || len(t.waiting[len(t.waiting)-1].lookups) >= fullTrip {
		t.waiting = append(t.waiting, &trip{lookups: make([]*sink.Lookup, 0, 32), done: make(chan struct{})})
	}
	shared := t.waiting[len(t.waiting)-1]
	shared.lookups = append(shared.lookups, lookups...)
	t.mu.Unlock()
	if err := r.wait(ctx, shared.done); err != nil {
		return err
	}
	return shared.err
}

// next returns the trip that takes over a lane, or frees the lane.
func (t *trips) next() *trip {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.waiting) == 0 {
		t.running--
		return nil
	}
	first := t.waiting[0]
	t.waiting[0], t.waiting = nil, t.waiting[1:]
	return first
}

func (r *Reader) drive(t *trip) {
	for ; t != nil; t = r.trips.next() {
		t.err = r.send(r.ctx, t.lookups)
		close(t.done)
	}
}

func (r *Reader) send(ctx context.Context, lookups []*sink.Lookup) error {
	if r.watch.latest.Load().err != nil {
		return errNoRedis
	}
	bounded, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	return r.judge(ctx, r.sink.Read(bounded, lookups))
}

// judge turns an error of Redis into errNoRedis, unless the caller's context is to blame.
func (r *Reader) judge(ctx context.Context, err error) error {
	if err == nil {
		return nil
	} else if r.ctx.Err() != nil {
		return ErrClosed
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	// A socket's deadline can pass a moment before the context's own timer fires.
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	if !sink.IsFull(err) { // a full Redis still serves what it holds
		r.redisFailed(err)
	}
	return errNoRedis
}

package reader

import (
	"context"
	"errors"
	"runtime"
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
		if next := t.next(); next != nil && !r.spawn(func() { r.drive(next) }) {
			r.drive(next) // which fails it
		}
		return err
	}
	if len(t.waiting) == 0 || len(t.waiting[len(t.waiting)-1].lookups) >= fullTrip {
		t.waiting = append(t.waiting, &trip{lookups: make([]*sink.Lookup, 0, 32), done: make(chan struct{})})
	}
	shared := t.waiting[len(t.waiting)-1]
	shared.lookups = append(shared.lookups, lookups...)
	t.mu.Unlock()
	select {
	case <-shared.done:
		return shared.err
	case <-ctx.Done():
		return ctx.Err()
	}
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
		if len(t.lookups) > 1 {
			runtime.Gosched() // those callers may be back at once, and a trip costs far more than a key
		}
	}
}

func (r *Reader) send(ctx context.Context, lookups []*sink.Lookup) error {
	if r.ctx.Err() != nil {
		return ErrClosed
	} else if r.watch.latest.Load().err != nil {
		return errNoRedis
	}
	return r.judge(ctx, r.sink.Read(&socketDeadline{ctx, time.Now().Add(redisTimeout)}, lookups))
}

// socketDeadline bounds a round trip. go-redis hands the deadline to the socket, so it
// needs no timer, and setting one would wake another thread on every read.
type socketDeadline struct {
	context.Context
	at time.Time
}

func (s *socketDeadline) Deadline() (time.Time, bool) {
	if sooner, ok := s.Context.Deadline(); ok && sooner.Before(s.at) {
		return sooner, true
	}
	return s.at, true
}

// judge turns an error of Redis into errNoRedis, unless the caller's context is to blame.
func (r *Reader) judge(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case r.ctx.Err() != nil:
		return ErrClosed
	case ctx.Err() != nil:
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

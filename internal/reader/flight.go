package reader

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
)

const (
	loadAtOnce = 512  // keys; the most that one query takes
	mostQueued = 4096 // flights, past which no refresh is added

	// loadGap is the least time between the starts of loads that overlap. A load costs as much as
	// dozens of keys, so in a storm of misses, fewer and fuller ones answer sooner.
	loadGap = time.Millisecond

	// The pauses between asking whether another process has finished a load.
	firstPause, longestPause = 500 * time.Microsecond, 25 * time.Millisecond
)

type flightKey struct {
	key      string
	fetching bool
}

// flight is a process's one attempt at a time to get a missing key. It belongs to the
// reader, not to a caller, so no caller's cancellation fails another.
type flight struct {
	flightKey
	done chan struct{}

	// Guarded by flights.mu.
	reading  bool          // it is neither queued nor waiting for another process
	wanted   bool          // a caller waits for it; otherwise it is only a refresh
	deadline time.Duration // after which nobody waits for it to begin

	refresh bool
	pause   time.Duration

	// Set before done is closed. With neither loaded nor err, Redis has the key now.
	loaded bool
	value  schema.Value
	err    error
}

// flights holds a cache's flights. Workers take those that are queued in batches: at
// once while none is at work, and otherwise all that have gathered.
type flights struct {
	mu        sync.Mutex
	byKey     map[flightKey]*flight
	queue     []*flight
	workers   int
	starting  bool // one of them has yet to take its first batch
	lastTaken time.Duration
	refetches int // refreshes that are running callers' loaders
}

// join returns a key's flight, and whether it is new. The caller holds mu.
func (all *flights) join(key flightKey) (*flight, bool) {
	f, known := all.byKey[key]
	if !known {
		f = &flight{flightKey: key, done: make(chan struct{}), pause: firstPause}
		all.byKey[key] = f
	}
	return f, !known
}

// end removes flights before it wakes their callers, so any flight that those meet later began after they came.
func (all *flights) end(ended ...*flight) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, f := range ended {
		delete(all.byKey, f.flightKey)
		close(f.done)
	}
}

// board gives each request a flight. again is set if they have outlasted one already.
func (c *Cache) board(requests []*request, again bool) {
	deadline := c.reader.now() + c.reader.config.MySQL.LoadWait
	all := &c.flights
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, q := range requests {
		f, isNew := all.join(flightKey{key: q.key})
		if isNew {
			all.queue = append(all.queue, f)
		}
		f.wanted, f.deadline = true, deadline
		q.flight, q.entitled = f, again || !f.reading
	}
	c.startWorker()
}

// refresh has a key loaded in the background.
func (c *Cache) refresh(key string) {
	all := &c.flights
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(all.queue) >= mostQueued || c.Config.Format == config.Opaque {
		return
	}
	if f, isNew := all.join(flightKey{key: key}); isNew {
		f.refresh, f.deadline = true, c.reader.now()+c.reader.config.MySQL.LoadWait
		all.queue = append(all.queue, f)
		c.refreshes.Add(1)
		c.startWorker()
	}
}

// startWorker is called with flights.mu held.
func (c *Cache) startWorker() {
	if all := &c.flights; len(all.queue) > 0 && !all.starting && all.workers < c.reader.config.MySQL.MaxLoads {
		gap := c.gapLeft(all.workers)
		all.workers, all.starting = all.workers+1, true
		c.reader.spawn(func() {
			_ = pace.Sleep(c.reader.ctx, gap)
			runtime.Gosched() // callers that shared a round trip miss together, and a query costs far more than a key
			for batch := c.takeBatch(true); batch != nil; batch = c.takeBatch(false) {
				c.fly(batch)
			}
		})
	}
}

// gapLeft returns how long the queue is left to grow while so many loads run. The caller holds flights.mu.
func (c *Cache) gapLeft(running int) time.Duration {
	if running == 0 || len(c.flights.queue) >= loadAtOnce || c.Config.Query != "" { // a query serves one key
		return 0
	}
	return c.flights.lastTaken + loadGap - c.reader.now()
}

// takeBatch returns nil, and retires its worker, if nothing is queued or it is too soon.
func (c *Cache) takeBatch(first bool) (batch []*flight) {
	all, now := &c.flights, c.reader.now()
	all.mu.Lock()
	defer all.mu.Unlock()
	all.starting = all.starting && !first
	due := first || c.gapLeft(all.workers-1-index(all.starting)) <= 0
	for ; due && len(all.queue) > 0 && len(batch) < loadAtOnce; all.queue[0], all.queue = nil, all.queue[1:] {
		if f := all.queue[0]; now > f.deadline {
			f.err = source.ErrBusy
			delete(all.byKey, f.flightKey)
			close(f.done)
		} else {
			f.reading, batch = true, append(batch, f)
		}
	}
	if batch == nil {
		all.workers--
	} else {
		all.lastTaken = now
	}
	c.startWorker()
	return batch
}

// postpone queues flights again after a pause, as another process is loading their keys.
func (c *Cache) postpone(held []*flight) {
	if len(held) == 0 {
		return
	}
	all, pause := &c.flights, longestPause
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, f := range held {
		pause, f.pause, f.reading = min(pause, f.pause), min(2*f.pause, longestPause), false
	}
	c.reader.spawn(func() {
		_ = pace.Sleep(c.reader.ctx, pause)
		all.mu.Lock()
		defer all.mu.Unlock()
		all.queue = append(all.queue, held...)
		c.startWorker()
	})
}

// anyWanted reports whether a caller waits for one of the flights.
func (all *flights) anyWanted(flights []*flight) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.ContainsFunc(flights, func(f *flight) bool { return f.wanted })
}

// await returns nil when a request's flight has ended. Past the deadline it waits only for the caller's own load.
func (c *Cache) await(ctx context.Context, q *request, deadline time.Duration) error {
	for {
		select {
		case <-q.flight.done:
			return nil
		default:
		}
		select {
		case <-q.flight.done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-c.reader.ctx.Done():
			return ErrClosed
		case <-time.After(max(deadline-c.reader.now(), longestPause)):
		}
		c.flights.mu.Lock()
		own := q.entitled && q.flight.reading
		c.flights.mu.Unlock()
		if !own {
			return source.ErrBusy
		}
	}
}

package reader

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/sink"
)

const (
	lookEvery  = time.Second     // while there are reads
	lookLife   = 3 * time.Second // nothing is trusted on an older look
	probeEvery = 100 * time.Millisecond
	clockEvery = 5 * time.Second
	longAgo    = time.Duration(math.MinInt64 / 2)
)

// look is what the fences said at one time, or why Redis is not to be used. It never changes.
type look struct {
	at    time.Duration // before Redis was asked
	state *sink.State
	clock *clock // nil if MySQL has never answered
	err   error

	replaced chan struct{}
}

// clock ties MySQL's clock to the reader's.
type clock struct {
	source.Sample
	at time.Duration // before MySQL was asked, so that its time is never underrated
}

// watch holds the latest look. Reads ask for the next, so an idle process takes none.
type watch struct {
	every  time.Duration
	latest atomic.Pointer[look]
	mu     sync.Mutex // held to replace latest
	due    signal
	wanted atomic.Int64 // a look that began before this will not do

	clock      atomic.Pointer[clock]
	clockDue   signal
	clockTried chan struct{} // closed after the first attempt
}

func (w *watch) init(cfg *config.Config) {
	w.every, w.due, w.clockDue, w.clockTried = lookEvery, newSignal(), newSignal(), make(chan struct{})
	for _, c := range cfg.Caches {
		if c.MaxStaleness > 0 {
			w.every = min(w.every, max(c.MaxStaleness/4, probeEvery))
		}
	}
	w.latest.Store(&look{at: longAgo, state: &sink.State{}, replaced: make(chan struct{})})
}

func (w *watch) publish(l *look) {
	l.replaced = make(chan struct{})
	w.mu.Lock()
	defer w.mu.Unlock()
	close(w.latest.Swap(l).replaced)
}

// want asks for a look that begins at or after a time.
func (w *watch) want(since time.Duration) {
	for old := w.wanted.Load(); old < int64(since) && !w.wanted.CompareAndSwap(old, int64(since)); {
		old = w.wanted.Load()
	}
	w.due.raise()
}

// outdated reports whether it is time for another look.
func (w *watch) outdated(l *look, now time.Duration) bool { return l.err != nil || now-l.at > w.every }

// redisFailed sends reads to MySQL until a look succeeds, so that they do not each wait for Redis to fail.
func (r *Reader) redisFailed(err error) {
	if r.watch.latest.Load().err == nil {
		r.watch.publish(&look{at: r.now(), err: err})
	}
	r.watch.due.raise()
}

// lookSince returns a look that began at or after a time, or with orFailed any that failed.
func (r *Reader) lookSince(ctx context.Context, since time.Duration, orFailed bool) (*look, error) {
	for {
		l := r.watch.latest.Load()
		if l.at >= since || orFailed && l.err != nil {
			return l, nil
		}
		r.watch.want(since)
		if err := r.wait(ctx, l.replaced); err != nil {
			return nil, err
		}
	}
}

func (r *Reader) keepLooking() {
	w := &r.watch
	for r.raised(w.due) {
		if l := w.latest.Load(); !w.outdated(l, r.now()) && int64(l.at) >= w.wanted.Load() {
			continue
		}
		l := r.takeLook()
		w.publish(l)
		r.tracking.due.raise()
		if l.err != nil {
			_ = pace.Sleep(r.ctx, probeEvery)
		}
	}
}

func (r *Reader) takeLook() *look {
	w := &r.watch
	if known := w.clock.Load(); known == nil || r.now()-known.at > clockEvery {
		w.clockDue.raise()
		_ = r.wait(r.ctx, w.clockTried)
	}
	ctx, cancel := context.WithTimeout(r.ctx, redisTimeout)
	defer cancel()
	l := &look{at: r.now(), clock: w.clock.Load()}
	if l.state, l.err = r.sink.State(ctx); l.err == nil {
		l.err = r.checkGenerations(ctx)
	}
	return l
}

// keepClock has a goroutine of its own, so that a silent MySQL holds up no look but the first.
func (r *Reader) keepClock() {
	w := &r.watch
	tried := sync.OnceFunc(func() { close(w.clockTried) })
	for r.raised(w.clockDue) {
		ctx, cancel := context.WithTimeout(r.ctx, mysqlTimeout)
		at := r.now()
		sample, err := r.source.Clock(ctx)
		cancel()
		if err == nil {
			if old := w.clock.Swap(&clock{sample, at}); old == nil || old.Server.ID != sample.Server.ID {
				w.want(r.now())
			}
		}
		tried()
	}
}

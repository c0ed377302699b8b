// Package reader is the read path: the local tier, then one round trip to Redis, then
// a batched load under a lease. It takes raw keys and gives values as they are stored.
package reader

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
	"unsafe"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/await"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
	"github.com/cachesync/cachesync/sink"
)

// The errors of a read, besides source.ErrBusy and *source.UnusableError.
var (
	ErrNoCache = errors.New("the key belongs to no cache in the configuration")
	ErrOpaque  = errors.New("the cache is opaque, so only the application can load a missing key")
	ErrClosed  = errors.New("the cache client is closed")
)

// redisTimeout is how long Redis may be silent before reads go round it.
const redisTimeout = 2 * time.Second

// Reader reads every cache of a configuration. It is safe for concurrent use.
type Reader struct {
	config   *config.Config
	source   *source.Source
	sink     *sink.Sink
	caches   []*Cache
	byName   map[string]*Cache
	byPrefix schema.Prefixes[*Cache]
	opened   time.Time

	watch    watch
	tracking tracking
	trips    trips
	hearings hearings
	hotFound signal

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	spawnMu sync.Mutex // keeps spawn from adding to wg once Close waits for it
	wg      sync.WaitGroup
}

// Open returns a reader. It says nothing to either server while nobody reads.
func Open(cfg *config.Config, src *source.Source, redis *sink.Sink) *Reader {
	r := &Reader{config: cfg, source: src, sink: redis, byName: map[string]*Cache{}, opened: time.Now(), hotFound: newSignal()}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.watch.init(cfg)
	r.hearings.due = newSignal()
	r.tracking.due = newSignal()
	r.tracking.heard.Store(&heard{look: r.watch.latest.Load(), replaced: make(chan struct{})})
	for _, settings := range cfg.Caches {
		c := newCache(r, settings)
		r.caches, r.byName[settings.Name] = append(r.caches, c), c
		r.byPrefix.Add(c.template.Prefix(), c)
	}
	for _, job := range []func(){r.keepLooking, r.keepClock, r.keepTracking, r.keepHot, r.keepHearing} {
		r.spawn(job)
	}
	return r
}

// Close fails the reads that are under way, and returns once nothing of the reader runs.
// It leaves the source and the sink open.
func (r *Reader) Close() {
	r.spawnMu.Lock()
	r.cancel()
	r.spawnMu.Unlock()
	r.wg.Wait()
}

// spawn runs a job that Close waits for. After Close it reports false instead, so
// whoever waits for a job must watch r.ctx too.
func (r *Reader) spawn(job func()) bool {
	r.spawnMu.Lock()
	defer r.spawnMu.Unlock()
	open := r.ctx.Err() == nil
	if open {
		r.wg.Go(job)
	}
	return open
}

// now is the reader's clock. It reads only the monotonic one, which costs half of time.Now.
func (r *Reader) now() time.Duration { return time.Since(r.opened) }

// Cache returns the cache of that name, or nil.
func (r *Reader) Cache(name string) *Cache { return r.byName[name] }

// Caches returns every cache, in the file's order.
func (r *Reader) Caches() []*Cache { return r.caches }

// CacheOf returns the cache that a key belongs to, or ErrNoCache. A key that has a
// cache's form but names no possible row, such as user:007, belongs to that cache.
func (r *Reader) CacheOf(ctx context.Context, key string) (*Cache, error) {
	var alike *Cache
	var failure error
	for c := range r.byPrefix.Of(key) {
		owns, err := c.owns(ctx, key)
		switch {
		case owns:
			return c, nil
		case err != nil:
			failure = err
		case alike == nil && strings.Count(key, ":") == strings.Count(c.Config.Key, ":"):
			alike = c
		}
	}
	if failure != nil {
		return nil, failure
	} else if alike == nil {
		return nil, ErrNoCache
	}
	return alike, nil
}

// Local answers from the local tier if it can, without blocking or allocating. It keeps no reference to key.
func (r *Reader) Local(key []byte) (*Cache, schema.Value, bool) {
	text := unsafe.String(unsafe.SliceData(key), len(key))
	for c := range r.byPrefix.Of(text) {
		if entry := c.Hit(text, false); entry != nil {
			return c, entry.Value, true
		}
	}
	return nil, schema.Value{}, false
}

// Wait returns once this reader's reads reflect every transaction that was committed
// before the call. It outlasts a server being down, so give it a deadline.
func (r *Reader) Wait(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.ctx, cancel)()
	err := await.Caches(ctx, r.source, r.sink, r.config.Caches)
	if err == nil {
		err = r.CatchUp(ctx)
	}
	if r.ctx.Err() != nil {
		return ErrClosed
	}
	return err
}

// CatchUp brings what the reader knows of the stream, and its local tiers, level with Redis.
func (r *Reader) CatchUp(ctx context.Context) error {
	look, err := r.lookSince(ctx, r.now(), false)
	if err != nil {
		return err
	}
	return r.heardSince(ctx, look)
}

// Problem says why Redis, or the local tiers, were not in use when last needed. It is nil if they were.
func (r *Reader) Problem() error {
	if err := r.watch.latest.Load().err; err != nil {
		return fmt.Errorf("reads go to MySQL: %w", err)
	}
	if heard := r.tracking.heard.Load(); heard.err != nil {
		return fmt.Errorf("the local tier is off: %w", heard.err)
	}
	return nil
}

// wait returns nil once done is closed.
func (r *Reader) wait(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-r.ctx.Done():
		return ErrClosed
	}
}

// signal wakes one goroutine. Raising it again before that wakes costs next to nothing.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// raised waits for the signal, and reports false if the reader is closed first.
func (r *Reader) raised(s signal) bool { return r.wait(r.ctx, s) == nil && r.ctx.Err() == nil }

package write

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/reader"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
	"github.com/cachesync/cachesync/sink"
)

const (
	awaitOwner    = 2 * time.Second  // how long a call waits while no owner answers
	awaitHandover = 25 * time.Second // and while one says that it is giving up the buffer, or taking it
	longestPause  = 50 * time.Millisecond
)

// Buffer is the write-behind buffer, here or in another process. Its methods return
// ErrNotOwner, having done nothing, unless it is the one that takes the deployment's writes.
type Buffer interface {
	Write(ctx context.Context, requests []Request) []Result
	Read(ctx context.Context, cache *config.Cache, keys []string, ordinary reader.ReadFunc) ([]schema.Value, error)
	Flush(ctx context.Context) error
}

// Router takes each write, and each read of a write-behind cache, to where it must be made.
// It is safe for concurrent use.
type Router struct {
	through through
	owners  owners
	local   atomic.Pointer[Buffer]
}

// NewRouter returns a router that connects when it is first used.
func NewRouter(cfg *config.Config, src *source.Source, redis *sink.Sink) *Router {
	return &Router{
		through: through{name: cfg.Name, source: src, sink: redis, catalog: NewCatalog(src)},
		owners:  owners{config: cfg, source: src, remotes: map[string]*remote{}},
	}
}

// Intercept has a reader's reads of the caches that take writes reflect every acknowledged one.
func (r *Router) Intercept(reads *reader.Reader) {
	for _, cache := range reads.Caches() {
		switch {
		case cache.Config.Write == config.Behind:
			cache.Intercept(func(ctx context.Context, keys []string) ([]schema.Value, error) {
				return r.read(ctx, cache.Config, keys, cache.ReadThrough)
			})
		case cache.Config.Write == config.Through && cache.Config.Local != nil:
			cache.Intercept(func(ctx context.Context, keys []string) ([]schema.Value, error) {
				if err := reads.CatchUp(ctx); err != nil { // word of another process's write may be on its way
					return nil, err
				}
				return cache.ReadThrough(ctx, keys)
			})
		}
	}
}

// Close closes the connections to other processes.
func (r *Router) Close() { r.owners.close() }

// Attach gives the router this process's buffer, which it tries before any other.
func (r *Router) Attach(local Buffer) { r.local.Store(&local) }

// Local returns this process's buffer, for calls that must not be forwarded.
func (r *Router) Local() Buffer {
	if local := r.local.Load(); local != nil {
		return *local
	}
	return noBuffer{}
}

// Learn tells the router the owner's address, so that it need not ask MySQL, which may be down by then.
func (r *Router) Learn(address string) { r.owners.learn(true, address, time.Now()) }

// route calls the owner's buffer. It waits out a handover, and gives up on an absent owner after patience.
func (r *Router) route(ctx context.Context, patience time.Duration, call func(Buffer) error) error {
	var failure error
	var answered time.Time
	began := time.Now()
	_ = pace.Until(ctx, longestPause, func() (bool, error) { // failure says more than that the context ended
		if failure = call(r.Local()); !errors.Is(failure, ErrNotOwner) {
			return true, nil
		}
		var owner *remote
		if owner, failure = r.owners.find(ctx); failure == nil {
			if failure = call(owner); r.owners.moved(ctx, owner, failure) {
				return false, nil
			}
		}
		if errors.Is(failure, ErrNotOwner) {
			answered = time.Now()
			return time.Since(began) > awaitHandover, nil
		}
		return !errors.As(failure, &absence{}) || min(time.Since(began), time.Since(answered)) >= patience, nil
	})
	if errors.Is(failure, ErrNotOwner) {
		return Unavailable(errors.New("the write buffer's owner is starting or stopping; `cachesync status` says what holds it up"))
	}
	return failure
}

// Write makes writes in order.
func (r *Router) Write(ctx context.Context, requests []Request) []Result {
	results := make([]Result, 0, len(requests))
	for len(results) < len(requests) {
		rest := requests[len(results):]
		switch cache := rest[0].Cache; cache.Write {
		case config.Through:
			results = append(results, r.through.write(ctx, &rest[0]))
		case config.Behind:
			if end := slices.IndexFunc(rest, func(r Request) bool { return r.Cache.Write != config.Behind }); end >= 0 {
				rest = rest[:end]
			}
			results = append(results, r.writeBehind(ctx, rest)...)
		default:
			results = append(results, Result{Err: fmt.Errorf("cache %s has no `write:`: change the row in MySQL, and the cache follows", cache.Name)})
		}
	}
	return results
}

func (r *Router) writeBehind(ctx context.Context, requests []Request) []Result {
	results := make([]Result, 0, len(requests))
	inDoubt := false
	err := r.route(ctx, awaitOwner, func(buffer Buffer) error {
		if _, forwarding := buffer.(*remote); forwarding {
			requests = withIDs(requests)
		}
		for _, result := range buffer.Write(ctx, requests[len(results):]) {
			if gone, ok := errors.AsType[absence](result.Err); ok || errors.Is(result.Err, ErrNotOwner) {
				inDoubt = inDoubt || gone.inDoubt
				return result.Err
			}
			if inDoubt && (errors.Is(result.Err, ErrUnavailable) || errors.Is(result.Err, ErrFull)) {
				result.Err = doubtful(result.Err) // it says only that this attempt did nothing
			}
			results = append(results, result)
		}
		return nil
	})
	if len(results) < len(requests) && inDoubt {
		err = doubtful(err)
	} else if len(results) < len(requests) {
		err = Unavailable(err)
	}
	return append(results, failAll(len(requests)-len(results), err)...)
}

// doubtful drops an error's kind, since a caller takes any kind to mean that the write was not made.
func doubtful(err error) error {
	return fmt.Errorf("the write may or may not have been made: %s", err.Error())
}

// withIDs makes requests safe to send again.
func withIDs(requests []Request) []Request {
	requests = slices.Clone(requests)
	for i := range requests {
		if requests[i].ID == "" {
			requests[i].ID = rand.Text()
		}
	}
	return requests
}

// read reads a write-behind cache at its owner, the only process that knows of pending writes.
// While there is none, or it does not answer, MySQL's rows are the best that can be had.
func (r *Router) read(ctx context.Context, cache *config.Cache, keys []string, ordinary reader.ReadFunc) (values []schema.Value, err error) {
	err = r.route(ctx, 0, func(buffer Buffer) (err error) {
		values, err = buffer.Read(ctx, cache, keys, ordinary)
		return err
	})
	if errors.As(err, &absence{}) {
		return ordinary(ctx, keys)
	}
	return values, err
}

// Flush returns once every acknowledged write is in MySQL or parked.
func (r *Router) Flush(ctx context.Context) error {
	if !r.owners.config.WritesBehind() {
		return nil
	}
	err := r.route(ctx, 0, func(buffer Buffer) error { return buffer.Flush(ctx) })
	if errors.Is(err, errVacant) { // the last owner drained
		return nil
	}
	return err
}

func failAll(n int, err error) []Result { return slices.Repeat([]Result{{Err: err}}, n) }

// noBuffer stands for the buffer of a process that has none.
type noBuffer struct{}

func (noBuffer) Write(_ context.Context, requests []Request) []Result {
	return failAll(len(requests), ErrNotOwner)
}

func (noBuffer) Read(context.Context, *config.Cache, []string, reader.ReadFunc) ([]schema.Value, error) {
	return nil, ErrNotOwner
}

func (noBuffer) Flush(context.Context) error { return ErrNotOwner }

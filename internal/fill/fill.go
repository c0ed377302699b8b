// Package fill is the one way in which what is read from MySQL enters Redis: take a
// lease, then read, then store only if the lease is still held.
package fill

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
	"github.com/cachesync/cachesync/sink"
)

// Filler loads one cache's keys. It is safe for concurrent use.
type Filler struct {
	Cache   *config.Definition
	NullTTL time.Duration // how long "no such row" is remembered; 0 for not at all
	Source  *source.Source
	Sink    *sink.Sink

	// BeforeStore, if set, is called between reading the rows and storing them. After an error, none is stored.
	BeforeStore func(context.Context) error

	view atomic.Pointer[view]
}

// view is what was learnt of the table and of the daemon under one generation.
// A sweep changes the generation before it looks at any key, so a fill that it
// does not void was made with a view from after the sweep's cause.
type view struct {
	generation string
	binding    *source.Binding
}

// Result is what a fill read.
type Result struct {
	Keys   []string       // those on which the lease was won; others are being loaded elsewhere, or have no row
	Values []schema.Value // one for each of Keys
	Stored int            // how many leases were still held afterwards

	Generation string // see sink.Leases
}

// Fill loads keys and stores them. It returns sink.ErrNoFence or sink.ErrNotCaptured,
// and stores nothing, if no stream would invalidate what it stored.
func (f *Filler) Fill(ctx context.Context, keys []string) (Result, error) {
	leases, err := f.Sink.Lease(ctx, f.Cache.Name, keys)
	if err != nil {
		return Result{}, err
	}
	return f.load(ctx, leases)
}

// FillMissing is Fill for those of the keys that hold neither a value nor "no such row". Unlike
// Fill it takes over a lease that has not been renewed for patience. Others are loading held.
func (f *Filler) FillMissing(ctx context.Context, keys []string, patience time.Duration) (result Result, held []string, err error) {
	// No reader has this origin, so their notes do not pass for values.
	leases, held, err := f.Sink.Claim(ctx, &sink.View{Cache: f.Cache, Origin: ":"}, keys, func(int) bool { return false }, patience)
	if err == nil {
		result, err = f.load(ctx, leases)
	}
	return result, held, err
}

func (f *Filler) load(ctx context.Context, leases *sink.Leases) (Result, error) {
	if len(leases.Keys) == 0 {
		return Result{}, nil
	}
	result := Result{Keys: leases.Keys, Generation: leases.Generation}
	err := Hold(ctx, f.Sink, leases, func() error {
		err := f.WithBinding(ctx, leases, func(binding *source.Binding) (err error) {
			result.Values, err = binding.Load(ctx, leases.Keys)
			return err
		})
		if err != nil {
			return err
		}
		if f.BeforeStore != nil {
			if err := f.BeforeStore(ctx); err != nil {
				return err
			}
		}
		result.Stored, err = f.Sink.Fill(ctx, &sink.View{Cache: f.Cache, NullTTL: f.NullTTL}, leases, result.Values)
		return err
	})
	return result, err
}

// WithBinding calls load with a binding that is new enough for the leases, and again if
// the table turns out to have changed. It returns sink.ErrNoFence or sink.ErrNotCaptured
// instead if no stream would invalidate what load reads.
func (f *Filler) WithBinding(ctx context.Context, leases *sink.Leases, load func(*source.Binding) error) error {
	if known := f.view.Load(); known != nil && known.generation == leases.Generation {
		if err := load(known.binding); !source.IsUnusable(err) {
			return err
		}
	}
	if err := Captured(ctx, f.Source, f.Sink, f.Cache); err != nil {
		return err
	}
	binding, err := f.Source.Bind(ctx, *f.Cache)
	if err != nil {
		return err
	}
	f.view.Store(&view{leases.Generation, binding})
	return load(binding)
}

// Captured returns an error unless the stream would invalidate what is stored in a cache. No daemon
// need be running: the next one goes on from where the last has stopped.
func Captured(ctx context.Context, src *source.Source, redis *sink.Sink, cache *config.Definition) error {
	server, err := src.Server(ctx)
	if err != nil {
		return err
	}
	state, err := redis.State(ctx)
	if err != nil {
		return err
	}
	return state.Captured(server.ID, cache.Name, cache.Fingerprint())
}

package reader

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
)

const (
	// rebindEvery is the shortest time between two reads of a table's description on mere suspicion.
	rebindEvery = time.Second
	// mysqlTimeout ends a query that is not a load.
	mysqlTimeout = 5 * time.Second
)

// table is what a reader knows of a cache's table, for keys and for rendering values.
type table struct {
	known    atomic.Pointer[bound]
	binding  chan struct{} // a lock that a context can give up on
	retrying atomic.Bool

	generation atomic.Pointer[string]
	changes    atomic.Uint64 // of the generation: each may mean that the table was altered
}

// bound is the outcome of the latest attempt to bind.
type bound struct {
	at      time.Duration // before the attempt
	ended   time.Duration
	changes uint64
	err     error

	// While MySQL cannot be reached these are from before, or failing that, keys is from the stream.
	binding *source.Binding
	keys    *schema.Keys
}

func (t *table) noteGeneration(generation string) {
	if old := t.generation.Load(); old == nil || *old != generation {
		t.changes.Add(1)
		t.generation.Store(&generation)
	}
}

// checkGenerations notices the sweeps of caches that are in use, and so their tables' changes, even if every read is a hit.
func (r *Reader) checkGenerations(ctx context.Context) error {
	var names []string
	for _, c := range r.caches {
		if c.table.known.Load() != nil {
			names = append(names, c.Config.Name)
		}
	}
	generations, err := r.sink.Generations(ctx, names)
	for i, generation := range generations {
		r.byName[names[i]].table.noteGeneration(generation)
	}
	return err
}

// bind returns an attempt that began at or after a time, and after the latest sweep that is known.
func (c *Cache) bind(ctx context.Context, since time.Duration) (*bound, error) {
	t, r := &c.table, c.reader
	serves := func(b *bound) bool {
		if b != nil && b.err != nil {
			mended := source.IsUnusable(b.err) && b.changes != t.changes.Load() // perhaps, by what caused the sweep
			return !mended && r.now()-b.ended < probeEvery
		}
		return b != nil && b.at >= since && b.changes == t.changes.Load()
	}
	if b := t.known.Load(); serves(b) {
		return b, nil
	}
	select {
	case t.binding <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if b := t.known.Load(); serves(b) {
		<-t.binding
		return b, nil
	}
	defer func() { <-t.binding }()
	b := &bound{at: r.now(), changes: t.changes.Load()}
	bounded, cancel := context.WithTimeout(ctx, mysqlTimeout)
	defer cancel()
	b.binding, b.err = r.source.Bind(bounded, c.Config.Definition)
	switch old := t.known.Load(); {
	case b.err == nil:
		b.keys = b.binding.Keys
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case source.IsUnusable(b.err):
	case old != nil && old.keys != nil:
		b.binding, b.keys = old.binding, old.keys
	default:
		b.keys = c.capturedKeys(ctx)
	}
	b.ended = r.now()
	t.known.Store(b)
	return b, nil
}

// capturedKeys lets a process that starts while MySQL is down read what Redis holds.
func (c *Cache) capturedKeys(ctx context.Context) *schema.Keys {
	l, err := c.reader.lookSince(ctx, 0, true)
	if err != nil || l.err != nil || l.state.Term == nil || !l.state.Term.Captures(c.Config.Name, c.Config.Fingerprint()) {
		return nil
	}
	return l.state.Term.Cache(c.Config.Name).Keys()
}

// bindingSince returns a binding that was made at or after a time.
func (c *Cache) bindingSince(ctx context.Context, since time.Duration) (*source.Binding, error) {
	b, err := c.bind(ctx, since)
	if err != nil {
		return nil, err
	}
	return b.binding, b.err
}

// described returns what is known of the table. Once anything is, a MySQL that cannot be reached holds up no hit.
func (c *Cache) described(ctx context.Context) (*bound, error) {
	b := c.table.known.Load()
	if b == nil || b.keys == nil || b.err == nil {
		return c.bind(ctx, longAgo)
	}
	if c.reader.now()-b.ended > rebindEvery && c.table.retrying.CompareAndSwap(false, true) {
		c.reader.spawn(func() {
			defer c.table.retrying.Store(false)
			_, _ = c.bind(c.reader.ctx, longAgo) // the next read meets the outcome
		})
	}
	return b, nil
}

// Binding returns the cache as checked against its table, lately or after its latest sweep began.
func (c *Cache) Binding(ctx context.Context) (*source.Binding, error) {
	b, err := c.described(ctx)
	if err != nil {
		return nil, err
	} else if b.binding == nil {
		return nil, b.err
	}
	return b.binding, nil
}

// Keys returns the keys that the cache can hold.
func (c *Cache) Keys(ctx context.Context) (*schema.Keys, error) {
	b, err := c.described(ctx)
	if err != nil {
		return nil, err
	} else if b.keys == nil {
		return nil, b.err
	}
	return b.keys, nil
}

// owns reports whether a row could have the key. Nothing else is read, stored or deleted.
func (c *Cache) owns(ctx context.Context, key string) (bool, error) {
	keys, err := c.Keys(ctx)
	if err != nil || keys.Owns(key) {
		return err == nil, err
	}
	b := c.table.known.Load()
	if b.err == nil { // a key column may have another type now
		if b, err = c.bind(ctx, c.reader.now()-rebindEvery); err != nil {
			return false, err
		}
	}
	if b.keys == nil {
		return false, b.err
	}
	return b.keys.Owns(key), nil
}

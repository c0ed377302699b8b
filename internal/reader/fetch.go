package reader

import (
	"context"
	"sync"
	"time"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
)

// backgroundFetchTimeout ends a refresh, which has no caller to end it.
const backgroundFetchTimeout = time.Minute

// FetchFunc gives the text to cache for a key, or nil if there is no such thing.
type FetchFunc func(context.Context) ([]byte, error)

// Fetch is GetPastLocal with the caller's loader. That runs on the caller's goroutine,
// under the key's lease and the load limit; for a refresh, on another.
//
// In an opaque cache its text is stored at the key. In any other the key is kept for
// the row as cachesync renders it, and the text goes beside it, for Fetch alone.
// fetched tells that from a row.
func (c *Cache) Fetch(ctx context.Context, key string, loader FetchFunc) (value schema.Value, fetched bool, err error) {
	if c.intercept != nil { // no loader could know what that does
		value, err = c.GetPastLocal(ctx, key)
		return value, false, err
	}
	if owns, err := c.owns(ctx, key); !owns {
		return value, false, err
	}
	var deadline time.Duration
	for round := 0; ; round++ {
		q := &request{key: key, value: &value}
		missed, err := c.readRedis(ctx, []*request{q}, true, round == 0)
		if err != nil || len(missed) == 0 {
			if err == nil && q.lookup.Due {
				c.refetch(ctx, q, loader)
			}
			return value, err == nil && q.lookup.Fetched, err
		}
		if round == 0 {
			deadline = c.reader.now() + c.reader.config.MySQL.LoadWait
		} else if round > 2 && c.reader.now() > deadline {
			return value, false, source.ErrBusy
		}
		yieldTurn(ctx)
		c.flights.mu.Lock()
		f, leads := c.flights.join(flightKey{key, true})
		f.wanted = true
		c.flights.mu.Unlock()
		if q.flight = f; leads {
			c.lead(ctx, f, loader, deadline)
			err = f.err
		} else { // another caller's failure is not this one's: it tries its own loader next
			err = c.await(ctx, q, deadline)
		}
		if err != nil {
			return value, false, err
		} else if f.loaded && (leads || round > 0) {
			return f.value, true, nil
		}
	}
}

// lead carries out a flight with the caller's loader.
func (c *Cache) lead(ctx context.Context, f *flight, loader FetchFunc, deadline time.Duration) {
	defer c.flights.end(f) // even if the loader panics
	read := func(ctx context.Context, _ *source.Binding, _ []string) ([]schema.Value, error) {
		release, err := c.reader.source.Turn(ctx)
		if err != nil {
			return nil, err
		}
		release = sync.OnceFunc(release)
		defer release()
		text, err := loader(context.WithValue(ctx, turnKey{}, release))
		return []schema.Value{{JSON: text}}, err
	}
	err := pace.Until(ctx, longestPause, func() (bool, error) {
		if held := c.load(ctx, []*flight{f}, read); len(held) == 0 {
			return true, nil
		} else if c.reader.now() > deadline {
			return false, source.ErrBusy
		}
		return false, nil
	})
	if err != nil {
		f.err = err
	}
}

// refetch refreshes a value in the background, in the way that it was made.
func (c *Cache) refetch(ctx context.Context, q *request, loader FetchFunc) {
	if !q.lookup.Fetched && c.Config.Format != config.Opaque {
		c.refresh(q.key)
		return
	}
	all := &c.flights
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.refetches >= c.reader.config.MySQL.MaxLoads {
		return
	}
	f, isNew := all.join(flightKey{q.key, true})
	if !isNew {
		return
	}
	f.refresh = true
	all.refetches++
	c.refreshes.Add(1)
	c.reader.spawn(func() {
		detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), backgroundFetchTimeout)
		defer cancel()
		defer context.AfterFunc(c.reader.ctx, cancel)()
		c.lead(detached, f, loader, c.reader.now()+c.reader.config.MySQL.LoadWait)
		all.mu.Lock()
		defer all.mu.Unlock()
		all.refetches--
	})
}

type turnKey struct{}

// yieldTurn ends the turn of the loader, if any, from which a read is made that misses.
// Otherwise loaders could hold every turn, each waiting for a load that needs one.
func yieldTurn(ctx context.Context) {
	if release, ok := ctx.Value(turnKey{}).(func()); ok {
		release()
	}
}

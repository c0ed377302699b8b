package reader

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"time"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/local"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
	"github.com/cachesync/cachesync/sink"
)

// keysAtOnce cuts up a large GetMany, so that it does not queue behind itself for longer than load_wait.
const keysAtOnce = 1024

// request is one key of a call.
type request struct {
	key     string
	value   *schema.Value
	preload bool // it enters the local tier, hot or not

	lookup      sink.Lookup
	reservation local.Reservation
	reserved    bool

	flight *flight
	// entitled says that the flight had not begun to read when the call was made. A
	// value that was read before might be older than a write that the caller has waited for.
	entitled bool
}

// Get returns a key's value, which is zero if there is no such row.
func (c *Cache) Get(ctx context.Context, key string) (schema.Value, error) {
	if entry := c.Hit(key, false); entry != nil {
		return entry.Value, nil
	}
	return c.GetPastLocal(ctx, key)
}

// GetPastLocal is Get for a caller that has tried Hit.
func (c *Cache) GetPastLocal(ctx context.Context, key string) (schema.Value, error) {
	if c.intercept != nil {
		values, err := c.intercept(ctx, []string{key})
		if err != nil {
			return schema.Value{}, err
		}
		return values[0], nil
	}
	if owns, err := c.owns(ctx, key); !owns {
		return schema.Value{}, err
	}
	one := &struct { // in one allocation
		request
		value schema.Value
		list  [1]*request
	}{}
	one.key, one.request.value, one.list[0] = key, &one.value, &one.request
	err := c.get(ctx, one.list[:])
	return one.value, err
}

// GetMany returns a value for each key. It fails as a whole.
func (c *Cache) GetMany(ctx context.Context, keys []string) ([]schema.Value, error) {
	if c.intercept != nil {
		return c.intercept(ctx, keys)
	}
	return c.ReadThrough(ctx, keys)
}

// ReadThrough is GetMany without Intercept.
func (c *Cache) ReadThrough(ctx context.Context, keys []string) ([]schema.Value, error) {
	values := make([]schema.Value, len(keys))
	var pending []*request
	for i, key := range keys {
		if entry := c.hit(key, false); entry != nil {
			values[i] = entry.Value
		} else if owns, err := c.owns(ctx, key); err != nil {
			return nil, err
		} else if owns {
			pending = append(pending, &request{key: key, value: &values[i]})
		}
		if len(pending) == keysAtOnce || len(pending) > 0 && i == len(keys)-1 {
			if err := c.get(ctx, pending); err != nil {
				return nil, err
			}
			pending = nil
		}
	}
	return values, nil
}

// get answers requests that the local tier could not.
func (c *Cache) get(ctx context.Context, pending []*request) error {
	var deadline time.Duration
	failed := false
	for round := 0; ; round++ {
		missed, err := c.readRedis(ctx, pending, false, round == 0)
		if err != nil || len(missed) == 0 {
			return err
		}
		if c.Config.Format == config.Opaque {
			return ErrOpaque
		}
		if round == 0 {
			deadline = c.reader.now() + c.reader.config.MySQL.LoadWait
		} else if round > 2 && c.reader.now() > deadline {
			return source.ErrBusy
		}
		yieldTurn(ctx)
		c.board(missed, round > 0)
		var failure error
		pending = nil
		for _, q := range missed {
			switch err := c.await(ctx, q, deadline); {
			case err != nil:
				return err
			case q.flight.loaded && q.entitled:
				*q.value = q.flight.value
			default: // a lookup cannot be used again: see read
				pending = append(pending, &request{key: q.key, value: q.value})
				if q.flight.err != nil {
					failure = q.flight.err
				}
			}
		}
		// A load that many share gets a second chance, so that one lost connection fails none of them.
		if failure != nil && (failed || errors.Is(failure, source.ErrBusy)) {
			return failure
		}
		if failed = failed || failure != nil; len(pending) == 0 {
			return nil
		}
	}
}

// readRedis answers the requests that Redis can, and returns the others. first is set the first time that they are tried.
func (c *Cache) readRedis(ctx context.Context, requests []*request, fetching, first bool) (missed []*request, err error) {
	view, err := c.view(ctx, fetching)
	if err != nil {
		return nil, err
	}
	now := c.reader.now()
	lookups := make([]*sink.Lookup, len(requests))
	for i, q := range requests {
		if first {
			c.hot.count(q.key, now)
		}
		q.lookup.View, q.lookup.Key, lookups[i] = view, q.key, &q.lookup
		if view != nil && !view.Behind {
			c.route(q)
		}
	}
	if err = errNoRedis; view != nil {
		err = c.reader.read(ctx, lookups)
	}
	if err != nil && !errors.Is(err, errNoRedis) {
		return nil, err
	}
	for _, q := range requests {
		if err != nil || !q.lookup.Found {
			missed = append(missed, q)
			continue
		}
		*q.value = q.lookup.Value
		if q.lookup.Due && !fetching {
			c.refresh(q.key)
		} else if q.reserved && !q.lookup.Due {
			entry := &local.Entry{Value: q.lookup.Value, Fetched: q.lookup.Fetched, Until: math.MaxInt64}
			if q.lookup.Fresh > 0 {
				entry.Until = now + q.lookup.Fresh
			}
			q.reservation.Put(q.key, entry)
		}
	}
	if first {
		c.redisHits.Add(uint64(len(requests) - len(missed)))
		c.misses.Add(uint64(len(missed)))
	}
	if err != nil || !first { // a key is sifted once
		return missed, nil
	}
	return c.sift(ctx, missed)
}

// route decides whether a key is read for the local tier, or from a hot copy. It is
// never both, as the tier hears only of the key itself, which changes before its copies.
//
// Nor does a load ever enter the tier but by being read back. Deleting a key that is
// not in Redis tells nobody, so an entry must stand for one that is.
func (c *Cache) route(q *request) {
	hot := c.hot.isHot(q.key)
	if c.tier != nil && (hot || q.preload || !c.Config.Local.HotOnly) {
		q.reservation, q.reserved = c.tier.Reserve(q.key)
		q.lookup.Timed = q.reserved
	}
	if hot && !q.reserved {
		q.lookup.Copy = rand.N(c.Config.Copies + 1)
	}
}

package gateway

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/reader"
	"github.com/cachesync/cachesync/internal/resp"
	"github.com/cachesync/cachesync/schema"
)

const (
	windowKeys  = 1000
	windowBytes = 1 << 20
	valueSize   = 2 * resp.ArgSize // what a value takes beside its bytes
	leastGuess  = 512
)

// sizeGuess is how large a cache's next value may be: it follows the largest seen, and forgets slowly.
type sizeGuess struct{ atomic.Int64 }

func (g *sizeGuess) bytes() int { return max(int(g.Load()), leastGuess) }

func (g *sizeGuess) learn(values []schema.Value) {
	guess := g.bytes() * 7 / 8
	for _, value := range values {
		guess = max(guess, value.Size())
	}
	g.Store(int64(guess))
}

// answerLocally answers a read of one key from the local tier, if that has it.
func (c *client) answerLocally(cmd *command, args [][]byte) (answered bool) {
	if cmd.view == nil || len(cmd.keys.of(args)) != 1 {
		return false
	}
	cache, value, hit := c.Reader.Local(args[1])
	if !hit || cache.Config.Format == config.Opaque {
		return false
	}
	var err error
	if c.one[0], err = cmd.view(c.ctx, cache, value); err == nil {
		err = cmd.answer(c, args, c.one[:])
	}
	c.one[0] = schema.Value{}
	c.fail(err)
	return true
}

// cacheOf returns the cache that a client's key belongs to.
func (c *client) cacheOf(key string) (*reader.Cache, error) {
	cache, err := c.Reader.CacheOf(c.ctx, key)
	if errors.Is(err, reader.ErrNoCache) {
		return nil, fmt.Errorf("key %s belongs to no cache: the gateway serves only the keys that are configured under caches", quoted(key))
	}
	return cache, err
}

// read is a call whose values are being gathered.
type read struct {
	call
	values []schema.Value
	held   int // for the values
	err    error
}

// wanted is one key of a read.
type wanted struct {
	key  string
	read *read
	at   int
}

// window is the keys that are fetched together. Memory is taken for their values before they are asked for,
// and a reply is written as soon as its last window is in, so a long pipeline holds little at a time.
type window struct {
	keys     map[*reader.Cache][]wanted
	count    int
	reserved int
	waiting  []*read // in order; each has all its keys in this window or in earlier ones
}

func (c *client) answerReads(calls []call) {
	w := &window{keys: map[*reader.Cache][]wanted{}}
	for _, call := range calls {
		r, keys := &read{call: call}, call.cmd.keys.of(call.args)
		if c.hold(r, len(keys)*valueSize) {
			r.values = make([]schema.Value, len(keys))
		}
		for i := 0; i < len(keys) && r.err == nil && c.out.Err() == nil; i++ {
			c.want(w, wanted{string(keys[i]), r, i})
		}
		w.waiting = append(w.waiting, r)
	}
	c.fetch(w)
}

func (c *client) hold(r *read, bytes int) bool {
	if !c.account.Take(bytes) {
		r.err = resp.ErrNoRoom
		return false
	}
	r.held += bytes
	return true
}

func (c *client) want(w *window, key wanted) {
	cache, err := c.cacheOf(key.key)
	if err == nil && cache.Config.Format == config.Opaque {
		err = fmt.Errorf("key %s belongs to cache %s, which is opaque: the application owns its value, so read it from Redis", quoted(key.key), cache.Config.Name)
	}
	if err != nil {
		key.read.err = err
		return
	}
	guess := c.sizes[cache].bytes()
	if w.count == windowKeys || w.reserved+guess > windowBytes || !c.account.Take(guess) {
		c.fetch(w)
		if !c.account.Take(guess) {
			guess = 0 // one key is always tried, as its value may be small
		}
	}
	w.keys[cache] = append(w.keys[cache], key)
	w.count++
	w.reserved += guess
}

// fetch reads the window's keys, answers the reads that were waiting for them, and empties it.
func (c *client) fetch(w *window) {
	for cache, wanted := range w.keys {
		keys := make([]string, len(wanted))
		for i := range wanted {
			keys[i] = wanted[i].key
		}
		values, err := cache.GetMany(c.ctx, keys)
		c.sizes[cache].learn(values)
		for i, key := range wanted {
			if r := key.read; err != nil {
				r.err = err
			} else if r.err == nil {
				r.values[key.at], r.err = r.cmd.view(c.ctx, cache, values[i])
			}
		}
	}
	c.account.Give(w.reserved)
	for _, wanted := range w.keys {
		for _, key := range wanted {
			if r := key.read; r.err == nil {
				c.hold(r, r.values[key.at].Size())
			}
		}
	}
	for _, r := range w.waiting {
		if r.err == nil {
			r.err = r.cmd.answer(c, r.args, r.values)
		}
		c.fail(r.err)
		c.account.Give(r.held)
	}
	clear(w.keys)
	*w = window{keys: w.keys, waiting: slices.Delete(w.waiting, 0, len(w.waiting))}
}

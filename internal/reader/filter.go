package reader

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/cachesync/cachesync/internal/await"
	"github.com/cachesync/cachesync/sink"
)

const (
	// streamPatience is how long a denial waits for the stream. After that the key is loaded.
	streamPatience = 50 * time.Millisecond

	// Each hearing asks MySQL for its position, so this is all that false ids cost it.
	hearingsPerSecond, hearingsAtOnce = 200, 20
)

// hearing confirms denials. A filter may deny a row whose INSERT is still on its way, so:
//
//  1. It stops taking keys, and then samples MySQL's position.
//  2. It waits for every fence to reach that.
//  3. It asks the filter that those fences list.
//
// Any row that was committed before one of its callers came is in that filter.
type hearing struct {
	keys   map[*Cache][]string
	denied map[*Cache][]bool // set before done is closed, for the caches whose filters could answer
	done   chan struct{}
}

// hearings holds the hearing that still takes keys. One is held at a time.
type hearings struct {
	mu   sync.Mutex
	next *hearing
	due  signal
}

// confirm reports, for each key, whether it is certain that it had no row at some time during the call.
func (c *Cache) confirm(ctx context.Context, keys []string) ([]bool, error) {
	all := &c.reader.hearings
	all.mu.Lock()
	if all.next == nil {
		all.next = &hearing{keys: map[*Cache][]string{}, denied: map[*Cache][]bool{}, done: make(chan struct{})}
		all.due.raise()
	}
	h := all.next
	first := len(h.keys[c])
	h.keys[c] = append(h.keys[c], keys...)
	all.mu.Unlock()
	if err := c.reader.wait(ctx, h.done); err != nil {
		return nil, err
	}
	if h.denied[c] == nil {
		return make([]bool, len(keys)), nil
	}
	return h.denied[c][first : first+len(keys)], nil
}

func (r *Reader) keepHearing() {
	all, limit := &r.hearings, rate.NewLimiter(hearingsPerSecond, hearingsAtOnce)
	for r.raised(all.due) && limit.Wait(r.ctx) == nil {
		all.mu.Lock()
		h := all.next
		all.next = nil
		all.mu.Unlock()
		r.hear(h)
		close(h.done)
	}
}

// hear denies nothing if anything fails. The loads that follow will meet the failure, and report it.
func (r *Reader) hear(h *hearing) {
	ctx, cancel := context.WithTimeout(r.ctx, redisTimeout)
	defer cancel()
	state, err := await.Briefly(ctx, r.source, r.sink, streamPatience)
	if err != nil {
		return
	}
	for c, keys := range h.keys {
		if f := state.Filter(state.Term.Server, &c.Config.Definition); f != nil {
			h.denied[c], _ = r.sink.Denies(ctx, f, keys)
		}
	}
}

// sift answers the misses that the filter denies, and returns the others. Those answers are
// not stored: a flood of false ids would fill Redis, and no change could reach them in the local tier.
func (c *Cache) sift(ctx context.Context, missed []*request) ([]*request, error) {
	var suspects []string
	for _, q := range missed {
		if q.lookup.Denied {
			suspects = append(suspects, q.key)
		}
	}
	if suspects == nil {
		return missed, nil
	}
	denied, err := c.confirm(ctx, suspects)
	if err != nil {
		return nil, err
	}
	left := missed[:0]
	for _, q := range missed {
		var absent bool
		if q.lookup.Denied {
			absent, denied = denied[0], denied[1:]
		}
		if !absent {
			left = append(left, q)
		}
	}
	c.filtered.Add(uint64(len(missed) - len(left)))
	return left, nil
}

// MayExist asks the cache's filter alone, and loads nothing. It is false for a key only
// if that has no row, and true for every key while the filter is unsure.
func (c *Cache) MayExist(ctx context.Context, keys []string) ([]bool, error) {
	answers := make([]bool, 0, len(keys))
	for some := range slices.Chunk(keys, keysAtOnce) {
		denied, err := c.denies(ctx, some)
		if err != nil {
			return nil, err
		}
		for i := range some {
			answers = append(answers, denied == nil || !denied[i])
		}
	}
	return answers, nil
}

// denies returns nil if it denies no key.
func (c *Cache) denies(ctx context.Context, keys []string) ([]bool, error) {
	view, err := c.view(ctx, false)
	if err != nil || view == nil || view.Filter == nil {
		return nil, err
	}
	denied, err := c.ask(ctx, view.Filter, keys)
	if err != nil || !slices.Contains(denied, true) {
		return nil, err
	}
	if denied, err = c.confirm(ctx, keys); err != nil || c.intercept == nil {
		return denied, err
	}
	// A row that is only in the write-behind buffer is not in the filter yet.
	var suspects []string
	for i, key := range keys {
		if denied[i] {
			suspects = append(suspects, key)
		}
	}
	values, err := c.intercept(ctx, suspects)
	if err != nil {
		return nil, err
	}
	for i := range denied {
		if denied[i] {
			denied[i], values = !values[0].Exists(), values[1:]
		}
	}
	return denied, nil
}

// ask returns nil if Redis fails.
func (c *Cache) ask(ctx context.Context, f *sink.Filter, keys []string) ([]bool, error) {
	bounded, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	denied, err := c.reader.sink.Denies(bounded, f, keys)
	if err = c.reader.judge(ctx, err); errors.Is(err, errNoRedis) {
		return nil, nil
	}
	return denied, err
}

package reader

import (
	"context"
	"sync/atomic"

	"github.com/cachesync/cachesync/internal/local"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/sink"
)

// tracking keeps the local tiers level with Redis. After each look it waits to hear of
// every change that came before it. Only that look vouches for the tiers, so a silent
// connection counts against their freshness even before it is found out.
type tracking struct {
	due   signal
	heard atomic.Pointer[heard]
}

// heard is the outcome of catching up with a look.
type heard struct {
	look     *look
	err      error // if set, the tiers were emptied
	replaced chan struct{}
}

// Hit returns a key's entry if the local tier may serve it, or else nil. It does not
// block, and keeps no reference to key. Only Fetch takes what a caller's loader gave.
func (c *Cache) Hit(key string, fetching bool) *local.Entry {
	if c.intercept != nil {
		return nil
	}
	return c.hit(key, fetching)
}

func (c *Cache) hit(key string, fetching bool) *local.Entry {
	if c.tier == nil {
		return nil
	}
	entry := c.tier.Get(key)
	if entry == nil || entry.Fetched && !fetching {
		return nil
	}
	r := c.reader
	l, now := r.tracking.heard.Load().look, r.now()
	if now >= entry.Until || now >= c.standingBy(l, &c.inTier).trustedUntil {
		return nil
	}
	if now-l.at > r.watch.every {
		r.watch.due.raise()
	}
	c.localHits.add()
	c.hot.count(key, now)
	return entry
}

// heardSince returns once the local tiers hold nothing older than a look.
func (r *Reader) heardSince(ctx context.Context, l *look) error {
	for {
		h := r.tracking.heard.Load()
		if h.look.at >= l.at {
			return nil
		}
		r.watch.want(l.at) // a look that was under way may have replaced it
		if err := r.wait(ctx, h.replaced); err != nil {
			return err
		}
	}
}

func (r *Reader) keepTracking() {
	var tiers []*local.Tier
	var prefixes []string
	for _, c := range r.caches {
		if c.tier != nil {
			tiers, prefixes = append(tiers, c.tier), append(prefixes, c.template.Prefix())
		}
	}
	var tracker *sink.Tracker
	var broken <-chan struct{} // nil without a tracker
	stop := func() {
		for _, tier := range tiers {
			tier.Close()
		}
		if tracker != nil {
			tracker.Close()
		}
		tracker, broken = nil, nil
	}
	defer stop()
	catchUp := func() (err error) {
		ctx, cancel := context.WithTimeout(r.ctx, redisTimeout)
		defer cancel()
		if tracker != nil {
			return tracker.Sync(ctx)
		} else if len(tiers) == 0 {
			return nil
		}
		if tracker, err = r.sink.Track(ctx, prefixes, r.changed); err != nil {
			return err
		}
		broken = tracker.Broken()
		for _, tier := range tiers {
			tier.Open()
		}
		return nil
	}
	for {
		select {
		case <-r.ctx.Done():
			return
		case <-broken:
			stop()
			_ = pace.Sleep(r.ctx, probeEvery)
		case <-r.tracking.due:
		}
		next := &heard{look: r.watch.latest.Load(), replaced: make(chan struct{})}
		if next.err = catchUp(); next.err != nil {
			stop()
		}
		close(r.tracking.heard.Swap(next).replaced)
	}
}

func (r *Reader) changed(key string) {
	for c := range r.byPrefix.Of(key) {
		c.Forget(key)
	}
}

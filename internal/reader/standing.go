package reader

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/cachesync/cachesync/sink"
)

const (
	// unboundedKeep is how long loads are kept while no stream serves a cache with max_staleness: never.
	unboundedKeep = 30 * time.Second
	// clockDrift is the share by which MySQL's clock may have gained on ours since it was read: 1 in this many.
	clockDrift = 2000
)

// standing is what a look means for one cache.
type standing struct {
	look         *look
	trustedUntil time.Duration   // from then on, what Redis held at the look may be too old
	views        [2][2]sink.View // by whether the cache is behind, and whether it is for Fetch
}

// standingBy returns the cache's standing by a look. Only caches that are read work it out.
func (c *Cache) standingBy(l *look, memo *atomic.Pointer[standing]) *standing {
	if s := memo.Load(); s != nil && s.look == l {
		return s
	}
	s := &standing{look: l, trustedUntil: longAgo}
	fingerprint, server := c.Config.Fingerprint(), ""
	switch {
	case l.err != nil:
	case l.clock != nil:
		server = l.clock.Server.ID
	case l.state.Term != nil && c.Config.MaxStaleness == 0: // it needs no clock
		server = l.state.Term.Server
	}
	if server != "" && l.state.Captured(server, c.Config.Name, fingerprint) == nil {
		s.trustedUntil = trustedUntil(l, l.state.RightAsOf(fingerprint), c.Config.MaxStaleness)
	}
	keep := cmp.Or(c.Config.MaxStaleness, unboundedKeep)
	origin := sink.NewOrigin(fingerprint, server, keep)
	for behind := range 2 {
		for fetching := range 2 {
			s.views[behind][fetching] = sink.View{
				Cache: &c.Config.Definition, NullTTL: c.Config.NullTTL, Keep: keep, Origin: origin,
				Behind: behind == 1, Fetching: fetching == 1,
			}
		}
	}
	if s.trustedUntil > longAgo {
		filter := l.state.Filter(server, &c.Config.Definition)
		s.views[0][0].Filter, s.views[0][1].Filter = filter, filter
	}
	memo.Store(s)
	return s
}

// trustedUntil returns when a cache that was right at a time on MySQL's clock becomes too old.
func trustedUntil(l *look, rightAsOf time.Time, maxStaleness time.Duration) time.Duration {
	switch {
	case rightAsOf.IsZero():
		return longAgo
	case maxStaleness == 0:
		return l.at + lookLife
	}
	drift := (l.at + lookLife - l.clock.at) / clockDrift
	return min(l.at+lookLife, l.clock.at+rightAsOf.Add(maxStaleness).Sub(l.clock.Time)-drift)
}

func index(b bool) int {
	if b {
		return 1
	}
	return 0
}

// view says how to use Redis now. It returns nil if Redis is not to be used.
func (c *Cache) view(ctx context.Context, fetching bool) (*sink.View, error) {
	r := c.reader
	l, now := r.watch.latest.Load(), r.now()
	s := c.standingBy(l, &c.inRedis)
	if r.watch.outdated(l, now) {
		r.watch.due.raise()
		if now >= s.trustedUntil && l.err == nil { // it may be only the look that is old
			var err error
			if l, err = r.lookSince(ctx, now-r.watch.every, true); err != nil {
				return nil, err
			}
			s, now = c.standingBy(l, &c.inRedis), r.now()
		}
	}
	if l.err != nil {
		return nil, nil
	}
	return &s.views[index(now >= s.trustedUntil)][index(fetching)], nil
}

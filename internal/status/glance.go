package status

import (
	"context"
	"sync"
	"time"

	"github.com/cachesync/cachesync/internal/deployment"
)

const glanceTimeout = 2 * time.Second

// Vitals is the part of a report that takes only MySQL's clock and a few small reads of Redis.
type Vitals struct {
	MySQLUp, RedisUp bool

	// Lag is the age of the oldest partition's mark. An idle stream is marked each second, so up to that much is no lag.
	Lag     *Seconds
	Caches  []Cache // a cache that has ceased to fit its table is not noticed
	Filters []Filter
}

// Glance is a cheap Collect, which gives the servers two seconds in all.
func Glance(ctx context.Context, d *deployment.Deployment) Vitals {
	ctx, cancel := context.WithTimeout(ctx, glanceTimeout)
	defer cancel()
	c := &collector{Deployment: d, Report: &Report{}}
	var both sync.WaitGroup
	both.Go(func() {
		if clock, err := d.Source.Clock(ctx); err == nil {
			c.present = &clock
		}
	})
	both.Go(func() {
		if state, err := d.Sink.State(ctx); err == nil {
			c.state = state
			c.addFilters(ctx)
		}
	})
	both.Wait()

	vitals := Vitals{MySQLUp: c.present != nil, RedisUp: c.state != nil, Filters: c.Filters}
	if !vitals.MySQLUp || !vitals.RedisUp {
		return vitals
	}
	vitals.Lag = c.age(c.state.RightAsOf("")) // of no cache, so no resync counts
	vitals.Caches = c.cacheEntries()
	for i, cache := range d.Config.Caches {
		c.judge(cache, &vitals.Caches[i])
	}
	return vitals
}

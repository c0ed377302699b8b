package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/sink"
)

// CacheState says whether a cache is being kept true.
type CacheState string

// The states.
const (
	OK        CacheState = "ok"
	Resyncing CacheState = "resyncing"
	Behind    CacheState = "behind"  // by more than its max_staleness
	Stopped   CacheState = "stopped" // it does not fit its table, or no daemon captures it
	Unknown   CacheState = unknown   // a server did not answer
)

// Cache is the state of one cache of the file.
type Cache struct {
	Name   string     `json:"name"`
	Key    string     `json:"key"`
	State  CacheState `json:"state"`
	Reason string     `json:"reason,omitempty"` // why it is not OK, or what could not be checked

	// Resync is the reason for a resync that is pending, whatever the state.
	Resync string `json:"resync,omitempty"`
	// Staleness is the age of the oldest commit that it may lack.
	Staleness *Seconds `json:"staleness_seconds,omitempty"`
}

// fitTimeout is how long a report waits for one cache's tables, which a lock can hide for any time.
const fitTimeout = 2 * time.Second

func (c *collector) addCaches(ctx context.Context) {
	var fits []deployment.Fit
	var held error
	if c.present != nil {
		fits, held = c.fits(ctx)
	}
	for i, entry := range c.cacheEntries() {
		switch {
		case i < len(fits) && fits[i].Fault != nil:
			entry.State, entry.Reason = Stopped, fits[i].Fault.Message
			c.problem("", "%v", fits[i].Fault)
		case c.state == nil:
		case i < len(fits):
			c.judge(c.Config.Caches[i], &entry)
		case held != nil:
			c.judge(c.Config.Caches[i], &entry)
			entry.Reason = cmp.Or(entry.Reason, held.Error())
		}
		c.Caches = append(c.Caches, entry)
	}
}

// fits checks caches against their tables until MySQL fails, or until one is held up, which is no problem of cachesync's.
func (c *collector) fits(ctx context.Context) (fits []deployment.Fit, held error) {
	brief, cancel := context.WithTimeout(ctx, fitTimeout)
	defer cancel()
	survey := c.Survey(brief)
	for _, cache := range c.Config.Caches {
		limited, cancel := context.WithTimeout(ctx, fitTimeout)
		fit, err := c.Fit(limited, survey, cache, fits)
		late := limited.Err() != nil && ctx.Err() == nil
		cancel()
		if err != nil && late {
			return fits, fmt.Errorf("not checked against the schema, as a table of cache %s is locked or slow", cache.Name)
		} else if c.failed("the caches' tables", err) {
			return fits, nil
		}
		fits = append(fits, fit)
	}
	return fits, nil
}

// cacheEntries returns an entry for each cache of the file, whose state is yet to be judged.
func (c *collector) cacheEntries() (entries []Cache) {
	var causes map[string]sink.Pending
	if c.state != nil {
		causes = c.state.Causes()
	}
	for _, cache := range c.Config.Caches {
		entries = append(entries, Cache{Name: cache.Name, Key: cache.Key, State: Unknown, Resync: causes[cache.Fingerprint()].Reason})
	}
	return entries
}

// judge gives the state of a cache that fits its table.
func (c *collector) judge(cache *config.Cache, entry *Cache) {
	if err := c.state.Captured(c.present.Server.ID, cache.Name, cache.Fingerprint()); err != nil {
		entry.State, entry.Reason = Stopped, err.Error()
		if !errors.Is(err, sink.ErrNoFence) { // which is reported once, for the stream
			c.problem("", "cache %s is stopped: %v", cache.Name, err)
		}
		return
	}
	entry.Staleness = c.age(c.state.RightAsOf(cache.Fingerprint()))
	switch {
	case entry.Resync != "":
		entry.State, entry.Reason = Resyncing, entry.Resync
	case cache.MaxStaleness > 0 && (entry.Staleness == nil || entry.Staleness.Duration() > cache.MaxStaleness):
		entry.State, entry.Reason = Behind, "past its max_staleness, so the library and the gateway read from MySQL"
		if len(c.Problems) == 0 { // any other is the likely cause
			c.problem("if the stream is not catching up, read the daemon's log", "cache %s is behind by more than its max_staleness", cache.Name)
		}
	default:
		entry.State = OK
	}
}

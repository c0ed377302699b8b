package status

import (
	"context"
	"errors"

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
	Reason string     `json:"reason,omitempty"` // why it is not OK

	// Resync is the reason for a resync that is pending, whatever the state.
	Resync string `json:"resync,omitempty"`
	// Staleness is the age of the oldest commit that it may lack.
	Staleness *Seconds `json:"staleness_seconds,omitempty"`
}

func (c *collector) addCaches(ctx context.Context) {
	var fits []deployment.Fit
	if c.present != nil {
		var err error
		fits, err = c.Fits(ctx)
		c.failed("the caches' tables", err)
	}
	var causes map[string]sink.Pending
	if c.state != nil {
		causes = c.state.Causes()
	}
	for i, cache := range c.Config.Caches {
		entry := Cache{Name: cache.Name, Key: cache.Key, State: Unknown, Resync: causes[cache.Fingerprint()].Reason}
		switch {
		case fits == nil:
		case fits[i].Fault != nil:
			entry.State, entry.Reason = Stopped, fits[i].Fault.Message
			c.problem("", "%v", fits[i].Fault)
		case c.state != nil:
			c.judge(cache, &entry)
		}
		c.Caches = append(c.Caches, entry)
	}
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

package reader

import (
	"context"
	"sync/atomic"
	"unsafe"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/fill"
	"github.com/cachesync/cachesync/internal/local"
	"github.com/cachesync/cachesync/schema"
)

// Cache reads one cache. The values that it returns are shared, and must not be changed.
type Cache struct {
	Config *config.Cache

	reader    *Reader
	template  *schema.Template
	filler    fill.Filler
	intercept ReadFunc
	tier      *local.Tier // nil without `local`
	hot       *detector   // nil without `hot`

	table   table
	flights flights

	// How the cache stands by the latest look, and by the latest that the local tier has caught up with.
	inRedis, inTier atomic.Pointer[standing]

	localHits                                               counter
	redisHits, misses, loads, refreshes, bypassed, filtered atomic.Uint64
}

func newCache(r *Reader, settings *config.Cache) *Cache {
	c := &Cache{Config: settings, reader: r}
	c.template, _ = settings.Template() // the configuration is valid
	c.filler.Cache, c.filler.Source, c.filler.Sink = &settings.Definition, r.source, r.sink
	c.table.binding = make(chan struct{}, 1)
	c.flights.byKey = map[flightKey]*flight{}
	if settings.Local != nil {
		c.tier = local.New(settings.Local.Policy, settings.Local.Size)
	}
	if settings.Hot != nil {
		c.hot = newDetector(settings.Hot.PerSecond, r.hotFound)
	}
	return c
}

// ReadFunc returns a value for each key.
type ReadFunc func(ctx context.Context, keys []string) ([]schema.Value, error)

// Intercept has read answer every Get, GetMany and Fetch of the cache, ahead of the local
// tier. read may pass keys on to ReadThrough. Call it before the first read.
func (c *Cache) Intercept(read ReadFunc) { c.intercept = read }

// Evict removes keys from Redis, and so from every process's local tier; from this one's at once.
func (c *Cache) Evict(ctx context.Context, keys ...string) error {
	var owned []string
	for _, key := range keys {
		if owns, err := c.owns(ctx, key); err != nil {
			return err
		} else if owns {
			owned = append(owned, key)
		}
	}
	err := c.reader.sink.Delete(ctx, &c.Config.Definition, owned)
	for _, key := range owned {
		c.Forget(key)
	}
	return err
}

// Forget drops a key from this process's local tier. Call it after changing the key
// in Redis, to read the change without waiting for word of it.
func (c *Cache) Forget(key string) {
	if c.tier != nil {
		c.tier.Drop(key)
	}
}

// Stats counts a cache's keys since the reader was opened.
type Stats struct {
	// Each key that is read is one of these.
	LocalHits uint64 `json:"local_hits"`
	RedisHits uint64 `json:"redis_hits"`
	Misses    uint64 `json:"misses"`

	Filtered  uint64 `json:"filtered"`  // misses that the filter answered
	Loads     uint64 `json:"loads"`     // read from MySQL, or by a caller's loader
	Refreshes uint64 `json:"refreshes"` // queued for loading while their old value was served
	Bypassed  uint64 `json:"bypassed"`  // loaded without a lease, as Redis was down or full

	Behind     bool  `json:"behind"` // when last read, the stream could not be relied on
	LocalBytes int64 `json:"local_bytes"`
}

// Stats returns the counters.
func (c *Cache) Stats() Stats {
	stats := Stats{
		LocalHits: c.localHits.sum(), RedisHits: c.redisHits.Load(), Misses: c.misses.Load(),
		Loads: c.loads.Load(), Refreshes: c.refreshes.Load(), Bypassed: c.bypassed.Load(), Filtered: c.filtered.Load(),
	}
	if s := c.inRedis.Load(); s != nil {
		stats.Behind = s.look.err != nil || s.trustedUntil <= s.look.at
	}
	if c.tier != nil {
		stats.LocalBytes = c.tier.Bytes()
	}
	return stats
}

// counter is spread over cache lines, so that many cores can add to it at once.
type counter [32]struct {
	_ [56]byte
	atomic.Uint64
}

// add picks a line by the address of the goroutine's stack, so that the line stays with one core.
func (c *counter) add() {
	var onStack byte
	c[uint32(uintptr(unsafe.Pointer(&onStack))>>11)*0x9e3779b1>>27].Add(1)
}

func (c *counter) sum() (total uint64) {
	for i := range c {
		total += c[i].Load()
	}
	return total
}

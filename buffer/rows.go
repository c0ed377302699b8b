package buffer

import (
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/write"
	"github.com/cachesync/cachesync/schema"
	"github.com/cachesync/cachesync/sink"
)

const (
	rememberedBytes = 16 << 20
	rowOverhead     = 256
)

// row is MySQL's row with its pending writes laid over it. Any may be forgotten between turns.
type row struct {
	write.Row
	key    string
	cache  *config.Cache
	target *write.Target // that Row was made for; nil if nothing is known

	last    uint64    // the sequence number of its latest write
	loaded  time.Time // when MySQL or Redis was last read
	current bool      // its key has been held since before then
	restFor time.Duration
	written time.Time // when a write was last asked for
	changed bool      // Redis has not been shown it
	failure error     // why it could not be loaded in this turn
	inTurn  bool

	held time.Time // when its key's hold was last taken; rows.mu guards it
	size int       // as rows counts it
}

// rows is what turns remember. Only held and remembers may be called outside one.
type rows struct {
	holder  *sink.Holder
	targets map[*config.Cache]*target
	arena   schema.Arena

	mu     sync.Mutex
	recent *simplelru.LRU[string, *row]
	size   int
}

// target is a cache's Target, and what it was last checked under.
type target struct {
	*write.Target
	generation string
	checked    time.Time
	failure    error // why there is no Target, or why MySQL could not be asked
	unanswered time.Time
}

func (t *target) resting() bool { return time.Since(t.unanswered) < redialAfter }

func (r *rows) init(redis *sink.Sink) {
	r.holder, r.targets = redis.Holder(), map[*config.Cache]*target{}
	r.recent, _ = simplelru.NewLRU(math.MaxInt, func(_ string, old *row) { r.size -= old.size }) // the size is valid
}

func (r *rows) held(key string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	known, ok := r.recent.Peek(key)
	return ok && time.Since(known.held) < sink.HoldLife+redisWithin
}

func (r *rows) remembers(key string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.recent.Contains(key)
}

// begin gives each item its row, and returns those.
func (r *rows) begin(items []*item, now time.Time) (all []*row) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, it := range items {
		var ok bool
		if it.row, ok = r.recent.Get(it.Key); !ok {
			it.row = &row{key: it.Key, cache: it.Cache}
			r.recent.Add(it.Key, it.row)
		}
		if !it.row.inTurn {
			it.row.inTurn, it.row.held, it.row.failure, all = true, now, nil, append(all, it.row)
		}
	}
	return all
}

// end notes which holds were given up, and keeps memory within its bound.
func (r *rows) end(all, released []*row) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, known := range released {
		known.held = time.Time{}
	}
	for _, known := range all {
		size := rowOverhead + len(known.key) + known.Size()
		r.size, known.size, known.inTurn = r.size+size-known.size, size, false
	}
	for r.size > rememberedBytes {
		r.recent.RemoveOldest()
	}
}

// forget drops the rows of some keys, or with none all rows.
func (b *Buffer) forget(keys ...string) {
	b.turn.Lock()
	defer b.turn.Unlock()
	b.rows.mu.Lock()
	defer b.rows.mu.Unlock()
	if len(keys) == 0 {
		b.rows.recent.Purge()
	}
	for _, key := range keys {
		if known, ok := b.rows.recent.Peek(key); ok {
			known.target = nil // it stays, for its hold
		}
	}
}

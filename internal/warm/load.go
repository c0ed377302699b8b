package warm

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/fill"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/reader"
	"github.com/cachesync/cachesync/schema"
)

const (
	// smallChunk is for keys of unknown size, and for those that cost a query or a request each.
	smallChunk  = 16
	keyOverhead = 150 // bytes that Redis spends on a key, its TTL and its lease

	// A key that is written during each of this many loads is left to its readers.
	writtenAttempts = 8
	// deadAfter is when a lease that is not being renewed is taken over.
	deadAfter = 2 * time.Second
	// contendedFor is how long keys are waited for that others hold, or that sweeps keep voiding.
	contendedFor = time.Minute
)

// loader gets one cache's keys into Redis.
type loader struct {
	*Warmer
	cache    *config.Cache
	filler   *fill.Filler
	reads    *reader.Cache // set for a replay
	keyBytes atomic.Int64  // lately, on average; 0 until some are loaded
}

func (w *Warmer) newLoader(cache *config.Cache) *loader {
	return &loader{Warmer: w, cache: cache, filler: &fill.Filler{Cache: &cache.Definition, NullTTL: cache.NullTTL, Source: w.Source, Sink: w.Sink}}
}

// loaderOf returns nil for a cache that this process does not know.
func (w *Warmer) loaderOf(name string) *loader {
	w.mu.Lock()
	defer w.mu.Unlock()
	if cache := w.Config.Cache(name); cache != nil && w.loaders[name] == nil {
		w.loaders[name] = w.newLoader(cache)
	}
	return w.loaders[name]
}

// chunkSize returns how many keys to load at once.
func (l *loader) chunkSize(room int64) int {
	keyBytes := l.keyBytes.Load()
	if keyBytes == 0 {
		return smallChunk
	}
	size := max(1, int(room/keyBytes))
	if l.cache.Query != "" {
		return min(size, smallChunk)
	}
	return size
}

func (l *loader) load(ctx context.Context, b batch) (Counts, error) {
	if b.Fields == nil && l.reads == nil {
		return l.fill(ctx, b.Keys)
	}
	var counts Counts
	err := l.inTurn(ctx, func() (err error) {
		if b.Fields != nil {
			counts, err = l.requester.getAll(ctx, l.cache, b.Fields)
		} else {
			counts, err = l.read(ctx, b.Keys)
		}
		return err
	})
	return counts, err
}

// inTurn calls store once it is this chunk's turn, if Redis then has room.
func (l *loader) inTurn(ctx context.Context, store func() error) error {
	select {
	case l.turns <- struct{}{}:
		defer func() { <-l.turns }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := l.memory.check(ctx); err != nil {
		return err
	}
	return store()
}

// fill loads every key, and then goes back for those whose leases it did not win or did not keep.
func (l *loader) fill(ctx context.Context, keys []string) (counts Counts, err error) {
	var result fill.Result
	err = l.inTurn(ctx, func() (err error) {
		result, err = l.filler.Fill(ctx, keys)
		return err
	})
	if counts = l.count(result.Values, result.Stored); err != nil || result.Stored == len(keys) {
		return counts, err
	}
	began, generation, written := time.Now(), result.Generation, 0
	err = pace.Until(ctx, 100*time.Millisecond, func() (bool, error) {
		err := l.inTurn(ctx, func() (err error) {
			result, keys, err = l.filler.FillMissing(ctx, keys, deadAfter)
			return err
		})
		if err != nil {
			return false, err
		}
		counts.Loaded += l.count(result.Values, result.Stored).Loaded
		if result.Stored < len(result.Keys) {
			if result.Generation == generation { // else it was a sweep that voided them
				written++
			}
			if generation = result.Generation; written < writtenAttempts {
				keys = append(keys, result.Keys...)
			}
		}
		if len(keys) > 0 && time.Since(began) > contendedFor {
			counts.add(Counts{Failed: int64(len(keys)), Failure: "others held their leases for a minute"})
			return true, nil
		}
		return len(keys) == 0, nil
	})
	return counts, err
}

// read sends keys down the read path.
func (l *loader) read(ctx context.Context, keys []string) (Counts, error) {
	values, err := l.reads.GetMany(ctx, keys)
	if err == nil && l.reads.Stats().Behind {
		err = errors.New("the cache is further behind than max_staleness, so reads do not fill it; see `cachesync status`")
	}
	return l.count(values, len(values)), err
}

// count tells what became of values of which so many were stored, and learns their size.
func (l *loader) count(values []schema.Value, stored int) (counts Counts) {
	bytes := 0
	for _, value := range values {
		if !value.Exists() {
			stored--
		}
		if value.Err != nil {
			counts.add(Counts{Failed: 1, Failure: value.Err.Error()})
		}
		bytes += keyOverhead + len(value.JSON)
		for _, item := range value.Items {
			bytes += len(item)
		}
	}
	if len(values) > 0 {
		// It rises at once and falls slowly, as a table's wide rows are often neighbours.
		l.keyBytes.Store(max(int64(bytes/len(values)), l.keyBytes.Load()/2))
	}
	counts.Loaded = int64(max(stored, 0))
	return counts
}

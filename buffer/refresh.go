package buffer

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/write"
	"github.com/cachesync/cachesync/sink"
)

const (
	// A server that takes longer than this holds up one turn, and the next do without it.
	mysqlWithin = 3 * time.Second
	redisWithin = time.Second

	// redialAfter keeps each turn from connecting anew to a MySQL that is down.
	redialAfter = 20 * time.Millisecond
	// trustFor bounds how long a row or a table is trusted while the stream says nothing, as it may be down.
	trustFor = time.Second

	// A row with a long backlog of its own is laid over anew only so often that it takes a tenth of the time.
	longReplay = 20_000
	restFactor = 10
)

var errSlow = errors.New("MySQL is not answering")

// withMySQL and withRedis keep a server that hangs from holding up every turn.
func (b *Buffer) withMySQL(ctx context.Context, use func(context.Context) error) error {
	return within(ctx, mysqlWithin, &b.mysqlSlow, use)
}

func (b *Buffer) withRedis(ctx context.Context, use func(context.Context) error) error {
	return within(ctx, redisWithin, &b.redisSlow, use)
}

func within(ctx context.Context, limit time.Duration, slow *atomic.Bool, use func(context.Context) error) error {
	if slow.Load() {
		return errSlow
	}
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := use(ctx)
	if err != nil && time.Since(began) >= limit {
		slow.Store(true)
	}
	return err
}

// refresh brings the rows of a turn up to date, as far as the servers allow. It reports whether it
// holds their keys. The hold comes first: a change that a load does not see then takes it away.
func (b *Buffer) refresh(ctx context.Context, all []*row, now time.Time) (holding bool, err error) {
	var caches []*config.Cache
	var names []string
	keys := make([]string, len(all))
	for i, r := range all {
		if keys[i] = r.key; !slices.Contains(caches, r.cache) {
			caches, names = append(caches, r.cache), append(names, r.cache.Name)
		}
	}
	var kept []bool
	var generations []string
	holding = nil == b.withRedis(ctx, func(ctx context.Context) (err error) {
		kept, generations, err = b.rows.holder.Hold(ctx, keys, names)
		return err
	})
	for n, cache := range caches {
		t := b.rows.targets[cache]
		if t == nil {
			t = new(target)
			b.rows.targets[cache] = t
		}
		if now.Sub(t.checked) > trustFor || holding && t.generation != generations[n] {
			if b.checkTarget(ctx, cache, t) && holding {
				t.generation = generations[n]
			}
		}
		var stale []*row
		for i, r := range all {
			if r.cache != cache {
				continue
			}
			r.current = r.current && holding && kept[i] && now.Sub(r.loaded) < trustFor
			if r.target != t.Target || !r.current && now.Sub(r.loaded) >= r.restFor || t.Target == nil {
				stale = append(stale, r)
			}
		}
		if err := b.reload(ctx, cache, t, stale, now); err != nil {
			return false, err
		}
	}
	return holding, nil
}

// checkTarget reports whether MySQL answered. If it does not, the table is taken to be as it was.
func (b *Buffer) checkTarget(ctx context.Context, cache *config.Cache, t *target) bool {
	if t.resting() {
		return false
	}
	var found *write.Target
	t.failure = b.withMySQL(ctx, func(ctx context.Context) (err error) {
		found, err = b.catalog.Target(ctx, cache)
		return err
	})
	if t.failure != nil && !errors.Is(t.failure, write.ErrInvalid) {
		t.unanswered = time.Now()
		return false
	}
	t.Target, t.checked = found, time.Now()
	return true
}

// reload returns an error only if the store fails.
func (b *Buffer) reload(ctx context.Context, cache *config.Cache, t *target, stale []*row, now time.Time) error {
	if len(stale) == 0 {
		return nil
	}
	h, err := b.history() // before the load: the entries that MySQL lacks then may be trimmed right after
	if err != nil {
		return err
	}
	defer h.close()
	keys := make([]string, len(stale))
	for i, r := range stale {
		keys[i] = r.key
	}
	var loaded []write.Loaded
	load := func(ctx context.Context) (err error) {
		if t.Target == nil || t.resting() {
			return t.failure
		}
		loaded, err = t.Load(ctx, b.Source, &b.rows.arena, h.Name, h.ID, keys)
		return err
	}
	failure, tried := b.withMySQL(ctx, load), t.Target
	if failure != nil && b.checkTarget(ctx, cache, t) && t.Target != tried {
		failure = b.withMySQL(ctx, load)
	}
	if failure != nil {
		return b.recall(ctx, h, t.Target, stale, keys, failure, now)
	}
	for i, r := range stale {
		if err := r.rebuild(h, t.Target, loaded[i], now); err != nil {
			return err
		}
		r.current = true
	}
	return nil
}

// rebuild lays a key's entries over a row that has those up to a sequence number.
func (r *row) rebuild(h *history, target *write.Target, base write.Loaded, now time.Time) error {
	r.Row, r.target, r.loaded, r.changed, r.current, r.restFor = base.Row, target, now, true, false, 0
	began, count := time.Now(), 0
	err := h.each(r.key, base.Sequence, func(e *entry) bool {
		target.Apply(&r.Row, &e.Change)
		r.last, count = e.sequence, count+1
		return true
	})
	if count > longReplay {
		r.restFor = restFactor * time.Since(began)
	}
	if err != nil {
		r.target = nil
	}
	return err
}

// recall makes the most of rows without MySQL. For a key with no pending write, Redis's value is
// the newest to be had. Next comes what is remembered, and last what the pending writes alone say.
func (b *Buffer) recall(ctx context.Context, h *history, target *write.Target, stale []*row, keys []string, failure error, now time.Time) error {
	var stored []sink.Stored
	_ = b.withRedis(ctx, func(ctx context.Context) (err error) {
		stored, err = b.Sink.Peek(ctx, stale[0].cache.Format, keys)
		return err
	})
	for i, r := range stale {
		if r.failure = failure; target == nil {
			r.target = nil
			continue
		}
		unsettled, err := h.unsettled(r.key)
		if err != nil {
			return err
		}
		base, cached := write.Loaded{Sequence: h.Flushed}, false
		if stored != nil && !unsettled {
			base.Row, cached = target.RowOf(&b.rows.arena, stored[i].Value)
		}
		young := r.cache.MaxStaleness == 0 || now.Sub(r.loaded) < r.cache.MaxStaleness
		if !cached && r.target == target && (unsettled || young) {
			r.changed = true
		} else if err := r.rebuild(h, target, base, now); err != nil {
			return err
		}
	}
	return nil
}

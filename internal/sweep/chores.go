package sweep

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/await"
	"github.com/cachesync/cachesync/internal/fill"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/sink"
)

const (
	tasksAtOnce    = 64
	keysAtOnce     = 2000
	reloadAttempts = 10
)

// doChore gives do the keys of the tasks that are due, cache by cache, and then takes the tasks off the queue.
func (s *Sweeper) doChore(ctx context.Context, chore sink.Chore, do func(*checkpoint.Cache, []string) error) (more bool, err error) {
	tasks, err := s.sink.Tasks(ctx, chore, tasksAtOnce)
	if err != nil || len(tasks) == 0 {
		return false, err
	}
	state, err := s.sink.State(ctx)
	if err != nil || !state.Whole {
		return false, err
	}
	byCache := map[string][]string{}
	for _, task := range tasks {
		byCache[task.Cache] = append(byCache[task.Cache], task.Keys...)
	}
	for name, keys := range byCache {
		cache := state.Term.Cache(name)
		if cache == nil {
			continue
		}
		slices.Sort(keys)
		for chunk := range slices.Chunk(slices.Compact(keys), keysAtOnce) {
			if err := do(cache, chunk); err != nil {
				return false, err
			}
		}
	}
	return true, s.sink.Done(ctx, chore, tasks)
}

// deleteAgain narrows the race of an application that fills keys with a plain SET.
func (s *Sweeper) deleteAgain(ctx context.Context) (more bool, err error) {
	return s.doChore(ctx, sink.DeleteAgain, func(cache *checkpoint.Cache, keys []string) error {
		if err := s.sink.Delete(ctx, &cache.Definition, keys); err != nil || !cache.Rewrites() {
			return err
		}
		return s.sink.QueueReload(ctx, cache.Name, keys)
	})
}

// reloader fills the keys of rewrite caches that a batch could only delete.
type reloader struct {
	*Sweeper
	fillers map[string]*fill.Filler
}

func newReloader(s *Sweeper) *reloader { return &reloader{s, map[string]*fill.Filler{}} }

func (r *reloader) reload(ctx context.Context) (more bool, err error) {
	more, err = r.doChore(ctx, sink.Reload, func(cache *checkpoint.Cache, keys []string) error {
		if !cache.Rewrites() {
			return nil
		}
		filler := r.fillers[cache.Name]
		if filler == nil || filler.Cache != &cache.Definition {
			filler = &fill.Filler{Cache: &cache.Definition, Source: r.source, Sink: r.sink, BeforeStore: r.letStreamPass}
			r.fillers[cache.Name] = filler
		}
		err := r.fill(ctx, filler, keys)
		if source.IsUnusable(err) || sink.IsFull(err) {
			return nil // an absent key is never wrong
		}
		return err
	})
	// Partitions enter a new term one by one, and readers may have the load limit.
	if errors.Is(err, sink.ErrNotCaptured) || errors.Is(err, sink.ErrNoFence) || errors.Is(err, source.ErrBusy) {
		return false, nil
	}
	return more, err
}

// fill tries again for keys whose lease a sweep has voided. One that a change has voided is already seen to.
func (r *reloader) fill(ctx context.Context, filler *fill.Filler, keys []string) error {
	for attempt := 0; attempt < reloadAttempts && len(keys) > 0; attempt++ {
		result, err := filler.Fill(ctx, keys)
		if err != nil || result.Stored == len(result.Keys) {
			return err
		}
		stored, err := r.sink.Peek(ctx, filler.Cache.Format, result.Keys)
		if err != nil {
			return err
		}
		keys = nil
		for i, key := range result.Keys {
			if result.Values[i].Exists() && !stored[i].Exists() {
				keys = append(keys, key)
			}
		}
	}
	return nil
}

// letStreamPass gives the stream a moment to reach what was just read. A row that has
// changed then loses its lease, rather than being stored and set back by the stream.
func (r *reloader) letStreamPass(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_, _ = await.Stream(ctx, r.source, r.sink) // storing sooner is safe
	return nil
}

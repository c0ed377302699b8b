package sweep

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/fill"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
	"github.com/cachesync/cachesync/sink"
)

// target is a cache that is being swept.
type target struct {
	cache   checkpoint.Cache
	reason  string
	only    sink.Patterns   // if set, other keys are left alone
	yields  bool            // it leaves alone the keys that other caches own, as one that is no longer captured must
	keys    []*schema.Keys  // as captured, and as the table is now
	binding *source.Binding // nil if its keys cannot be compared, and so are all deleted
	removed atomic.Int64

	replacer *fill.Filler // nil unless it is compared and rewritten
}

func (t *target) owns(key string) bool {
	if !slices.ContainsFunc(t.keys, func(keys *schema.Keys) bool { return keys.Owns(key) }) {
		return false
	}
	for pattern := range t.only {
		if schema.MatchKey(pattern, key) {
			return true
		}
	}
	return t.only == nil
}

// resync sweeps every cache that has a cause, in one pass over Redis's keys.
func (s *Sweeper) resync(ctx context.Context) error {
	started := time.Now()
	pass, err := s.sink.OpenPass(ctx)
	if err != nil {
		return err
	}
	defer pass.Close()
	state, err := s.sink.State(ctx) // now, as only what the pass has seen from its start may be called swept
	if err != nil {
		return err
	}
	causes := state.Causes()
	targets, err := s.targets(ctx, state.Term, causes)
	if err != nil {
		return err
	}
	if err := s.sweep(ctx, pass, state.Term, targets); err != nil {
		return err
	}
	if err := pass.Swept(ctx, state, slices.Collect(maps.Keys(causes))); err != nil {
		return err
	}
	for _, t := range targets {
		s.Sweeps.Add(1)
		s.Removed.Add(t.removed.Load())
		s.monitor.Log.Info("resync done", "cache", t.cache.Name, "reason", t.reason, "keys_removed", t.removed.Load(), "took", time.Since(started).Round(time.Millisecond))
	}
	// Causes that keep coming must not keep Redis and MySQL busy all the time.
	return pace.Sleep(ctx, min(time.Since(started)/2, time.Second))
}

func (s *Sweeper) targets(ctx context.Context, term *checkpoint.Term, causes map[string]sink.Pending) ([]*target, error) {
	var targets []*target
	for fingerprint, cause := range causes {
		retired := !term.Captures(cause.Cache.Name, fingerprint)
		t := &target{cache: cause.Cache, reason: cause.Reason, only: cause.Only, yields: retired}
		if retired && t.cache.Format == config.Opaque {
			continue // its keys are the application's again
		}
		if !retired {
			t.cache = *term.Cache(cause.Cache.Name)
			binding, err := s.source.Bind(ctx, t.cache.Definition)
			if source.IsUnusable(err) {
				s.monitor.Log.Error("a cache cannot be served, and is being emptied", "cache", t.cache.Name, "error", err)
			} else if err != nil {
				return nil, err
			} else if t.keys = append(t.keys, binding.Keys); t.cache.Format != config.Opaque {
				if t.binding = binding; t.cache.Rewrites() {
					t.replacer = s.newReplacer(t)
				}
			}
		}
		if keys := t.cache.Keys(); keys != nil {
			t.keys = append(t.keys, keys)
		}
		if len(t.keys) > 0 {
			targets = append(targets, t)
		}
	}
	return targets, nil
}

func (s *Sweeper) sweep(ctx context.Context, pass *sink.Pass, term *checkpoint.Term, targets []*target) error {
	if len(targets) == 0 {
		return nil
	}
	owners := newOwners(targets, term.Caches)
	names := make([]string, len(targets))
	for i, t := range targets {
		names[i] = t.cache.Name
	}
	if err := pass.VoidLeases(ctx, names, owners.owns); err != nil {
		return err
	}
	if err := owners.walk(ctx, pass, s.putRight); err != nil {
		return err
	}
	return pass.DeleteCopies(ctx, owners.owns)
}

// putRight deletes those of a cache's keys that differ from MySQL, and has them reloaded in rewrite mode.
func (s *Sweeper) putRight(ctx context.Context, t *target, keys []string) error {
	if t.binding == nil {
		t.removed.Add(int64(len(keys)))
		return s.sink.Delete(ctx, &t.cache.Definition, keys)
	}
	if s.replace(ctx, t, keys) {
		t.removed.Add(int64(len(keys)))
		return nil
	}
	differences, err := compare(ctx, s.sink, t.binding, keys, noneMarked)
	if err != nil {
		return err
	}
	t.removed.Add(int64(len(differences)))
	reloads, err := repair(ctx, s.sink, &t.cache.Definition, differences)
	s.Wake(false, reloads)
	return err
}

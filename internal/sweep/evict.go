package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/sink"
)

// recognition is how the file's caches know their keys: from their tables, and from what
// was captured. Either is enough, so it needs only one of the servers.
type recognition struct {
	targets            []*target // one for each cache; without keys if neither knows them
	faults             []error   // why each has no binding, if MySQL answered
	mysqlErr, redisErr error
}

func recognise(ctx context.Context, d *deployment.Deployment) *recognition {
	r := &recognition{mysqlErr: d.PingMySQL(ctx), redisErr: d.PingRedis(ctx), faults: make([]error, len(d.Config.Caches))}
	var fits []deployment.Fit
	var state *sink.State
	if r.mysqlErr == nil {
		fits, r.mysqlErr = d.Fits(ctx)
	}
	if r.redisErr == nil {
		state, r.redisErr = d.Sink.State(ctx)
	}
	for i, cache := range d.Config.Caches {
		t := &target{cache: checkpoint.Cache{Definition: cache.Definition}}
		if fits != nil && fits[i].Fault != nil {
			r.faults[i] = fits[i].Fault
		} else if fits != nil {
			t.binding, t.keys = fits[i].Binding, append(t.keys, fits[i].Binding.Keys)
		}
		if state != nil && state.Term != nil && state.Term.Captures(cache.Name, cache.Fingerprint()) {
			if keys := state.Term.Cache(cache.Name).Keys(); keys != nil {
				t.keys = append(t.keys, keys)
			}
		}
		r.targets = append(r.targets, t)
	}
	return r
}

// Evict deletes every key of a cache, with its side keys, and returns how many there were.
func Evict(ctx context.Context, d *deployment.Deployment, cache *config.Cache) (int64, error) {
	r := recognise(ctx, d)
	if r.redisErr != nil {
		return 0, r.redisErr
	}
	i := slices.Index(d.Config.Caches, cache)
	t := r.targets[i]
	if len(t.keys) == 0 {
		return 0, fmt.Errorf("cannot tell which keys are cache %s's: %w", cache.Name, errors.Join(r.mysqlErr, r.faults[i]))
	}
	t.binding = nil
	pass, err := d.Sink.OpenPass(ctx)
	if err != nil {
		return 0, err
	}
	defer pass.Close()
	if err := New(d.Source, d.Sink, nil).sweep(ctx, pass, &checkpoint.Term{}, []*target{t}); err != nil {
		return 0, err
	}
	return t.removed.Load(), pass.Unbroken(ctx)
}

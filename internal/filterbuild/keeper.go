// Package filterbuild builds filters from their tables, replaces those that are full
// or distrusted, and checks them against MySQL.
package filterbuild

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/health"
	"github.com/cachesync/cachesync/internal/roster"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/sink"
)

// grace is how long a replaced filter's shards stay, for readers that have not heard of the new one.
const grace = 2 * time.Second

// Keeper sees to it that every captured cache that wants a filter has one. It builds
// one at a time. A deployment needs one Keeper; two would spoil each other's builds,
// but deny no row.
type Keeper struct {
	Source  *source.Source
	Sink    *sink.Sink
	Monitor *health.Monitor
}

// Run works until the context ends.
func (k Keeper) Run(ctx context.Context, duties *roster.Roster) error {
	r := &rounds{Keeper: k, histories: map[string]*history{}}
	return duties.Keep(ctx, roster.Duty{
		Name:  "filters",
		Needs: func(c checkpoint.Cache) bool { return c.Filter != nil },
		Look: func(ctx context.Context, job *health.Job) (more bool, err error) {
			state, err := duties.State(ctx)
			if err != nil || !state.Whole {
				return false, err
			}
			return false, r.look(ctx, job, state)
		},
	})
}

// rounds is what a Keeper remembers from one look to the next.
type rounds struct {
	Keeper
	histories map[string]*history // by cache
	unused    map[int64]time.Time // since when each filter has been seen not to serve
}

// history is what is known of a cache's last build.
type history struct {
	schedule
	request  int64     // the last that was taken up
	failure  error     // nil if it succeeded
	measured time.Time // until when its last measurement stands
}

func (r *rounds) look(ctx context.Context, job *health.Job, state *sink.State) error {
	catalog, err := r.Sink.FilterCatalog(ctx)
	if err != nil {
		return err
	}
	if err := r.tidy(ctx, state, catalog.Made); err != nil {
		return err
	}
	var failures error
	for i := range state.Term.Caches {
		cache := &state.Term.Caches[i]
		if cache.Filter == nil {
			continue
		}
		h := r.histories[cache.Name]
		if h == nil {
			h = new(history)
			r.histories[cache.Name] = h
		}
		if err := r.keep(ctx, state, cache, h, catalog.Wanted[cache.Name]); err != nil {
			return err
		}
		failures = errors.Join(failures, h.failure)
	}
	if failures != nil {
		job.Failing(failures)
	} else {
		job.Working()
	}
	return nil
}

// keep builds a cache's filter if there is a reason to, and it is time.
func (r *rounds) keep(ctx context.Context, state *sink.State, cache *checkpoint.Cache, h *history, request int64) (err error) {
	serving, _ := state.Filters(cache.Name)
	requested := request != 0 && (serving == nil || serving.ID < request)
	var reason string
	switch {
	case !h.due(time.Now()) && (!requested || request == h.request):
	case serving == nil:
		reason = "there was none that could be trusted"
	case requested:
		reason = "it was asked for"
	case time.Now().After(h.measured):
		started := time.Now()
		reason, err = r.fault(ctx, cache, serving)
		h.measured = time.Now().Add(20 * time.Since(started)) // it takes longer the more shards there are
	}
	if reason == "" {
		return err
	}
	started := time.Now()
	keys, err := r.build(ctx, state.Term, cache)
	h.ran(started, time.Now())
	h.request, h.failure = request, nil
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, sink.ErrFilterLost):
		r.Monitor.Log.Info("filter build abandoned", "cache", cache.Name, "reason", err, "again_in", h.rest)
	case err != nil:
		h.failure = fmt.Errorf("build the filter of %s: %w", cache.Name, err)
	default:
		r.Monitor.Log.Info("filter built", "cache", cache.Name, "reason", reason, "keys", keys, "took", time.Since(started).Round(time.Millisecond))
	}
	return nil
}

// fault says why a filter should be replaced, if it should.
func (k Keeper) fault(ctx context.Context, cache *checkpoint.Cache, f *sink.Filter) (string, error) {
	switch found, err := k.Sink.MeasureFilter(ctx, f, 1); {
	case err != nil:
		return "", err
	case found.Lost > 0:
		return "Redis lost some of the last one", nil
	case isFull(f.Layout, found.Keys):
		return "the last one was filling up", nil
	case found.ErrorRate > cache.Filter.ErrorRate:
		return "the last one let too many keys through", nil
	}
	return "", nil
}

// tidy deletes the filters that do not serve. No build of this Keeper's is under way, so none of them ever will.
func (r *rounds) tidy(ctx context.Context, state *sink.State, made []*sink.Filter) error {
	unused := map[int64]time.Time{}
	for _, f := range made {
		since, seen := r.unused[f.ID]
		switch serving, _ := state.Filters(f.Cache); {
		case serving != nil && serving.ID == f.ID:
		case !seen:
			unused[f.ID] = time.Now()
		case time.Since(since) < grace:
			unused[f.ID] = since
		default:
			if err := r.Sink.DeleteFilter(ctx, f); err != nil {
				return err
			}
		}
	}
	r.unused = unused
	return nil
}

// Package await waits until what MySQL has committed is in Redis.
package await

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/sink"
)

const longestPause = 20 * time.Millisecond

// until calls check until it has nothing to object. When the context ends first, it returns the last objection.
func until(ctx context.Context, check func() error) error {
	var objection error
	err := pace.Until(ctx, longestPause, func() (bool, error) {
		err := check()
		if errors.Is(err, checkpoint.ErrNewerFormat) || source.IsForbidden(err) || sink.IsRefused(err) { // time does not mend these
			objection = err
			return false, err
		}
		if deadline, ok := ctx.Deadline(); objection == nil || ctx.Err() == nil && (!ok || time.Now().Before(deadline)) {
			objection = err
		}
		return err == nil, nil
	})
	switch {
	case err == nil:
		return nil
	case errors.Is(objection, err):
		return objection
	}
	return fmt.Errorf("%w (%w)", objection, err)
}

// Stream returns once every transaction that was committed before the call has been
// applied. What they set off, such as a resync, may still be under way. It outlasts
// a server being down, so give it a deadline.
func Stream(ctx context.Context, src *source.Source, redis *sink.Sink) (*sink.State, error) {
	return stream(ctx, ctx, src, redis)
}

// Briefly is Stream, but looks at the fences again only for a while. That interrupts no
// query, which would cost a connection, and on a slow machine it still looks once.
func Briefly(ctx context.Context, src *source.Source, redis *sink.Sink, patience time.Duration) (*sink.State, error) {
	retries, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return stream(ctx, retries, src, redis)
}

func stream(ctx, retries context.Context, src *source.Source, redis *sink.Sink) (*sink.State, error) {
	state, err := reach(ctx, retries, src, redis)
	if err != nil {
		return state, err
	}
	// A lookup misses a key if the row that led there changed before it ran. That later
	// change finds the key, but lies past the position that was waited for, and may have a lookup itself.
	rounds := 0
	for i := range state.Term.Caches {
		rounds = max(rounds, state.Term.Caches[i].Lookups())
	}
	for ; rounds > 0 && err == nil; rounds-- {
		state, err = reach(ctx, retries, src, redis)
	}
	return state, err
}

// reach waits until the stream has passed the source's present position.
func reach(ctx, retries context.Context, src *source.Source, redis *sink.Sink) (state *sink.State, err error) {
	var target *source.Sample
	sample := func() error {
		present, err := src.Sample(ctx)
		if err == nil {
			target = &present
		}
		return err
	}
	err = until(retries, func() (err error) {
		if target == nil {
			if err := sample(); err != nil {
				return err
			}
		}
		if state, err = redis.State(ctx); err != nil {
			return err
		}
		slowest := state.Slowest()
		switch {
		case slowest == nil:
			return sink.ErrNoFence
		case state.Term.Server != target.Server.ID:
			target = nil // after a failover, the server to wait for is the new one
			return errors.New("the daemon has not captured this MySQL server yet")
		case !state.Reached(target.Server.ID, target.Position):
			objection := fmt.Errorf("the stream is at %s, and MySQL at %s", slowest.Mark.Position, target.Position)
			if slowest.Mark.Time.After(target.Time) { // the binlog was reset since, and that position will not come
				target = nil
			}
			return objection
		case slowest.Mark.Position == target.Position:
			return nil
		}
		// A stream beyond the source belongs to a binlog that has since been reset.
		if err := sample(); err != nil {
			return err
		}
		if target.Server.ID != state.Term.Server || slowest.Mark.Position.Compare(target.Position) > 0 {
			return errors.New("the daemon has not noticed yet that MySQL went back")
		}
		return nil
	})
	return state, err
}

// Caches returns once every transaction that was committed before the call is in
// the given caches, with the resyncs and reloads that it called for.
func Caches(ctx context.Context, src *source.Source, redis *sink.Sink, caches []*config.Cache) error {
	var reached *sink.State
	err := until(ctx, func() (err error) {
		if reached, err = Stream(ctx, src, redis); err != nil {
			return err
		}
		if move, err := redis.RequestedMove(ctx); err != nil || move != nil {
			return errors.Join(err, errors.New("the daemon has not moved the checkpoint yet"))
		}
		for _, cache := range caches {
			if err := reached.Captured(reached.Term.Server, cache.Name, cache.Fingerprint()); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil && len(reached.Causes()) > 0 {
		err = until(ctx, func() error {
			state, err := redis.State(ctx)
			if err != nil {
				return err
			}
			if cause, pending := state.Unswept(reached); pending {
				return fmt.Errorf("cache %s is being resynced: %s", cause.Cache.Name, cause.Reason)
			} else if !state.Whole {
				return sink.ErrNoFence
			}
			return nil
		})
	}
	if err != nil {
		return err
	}
	return reloads(ctx, redis)
}

func reloads(ctx context.Context, redis *sink.Sink) error {
	var last time.Time
	return until(ctx, func() (err error) {
		if last.IsZero() {
			if last, err = redis.LastDue(ctx, sink.Reload); err != nil || last.IsZero() {
				return err
			}
		}
		left, err := redis.DueBy(ctx, sink.Reload, last)
		if err == nil && left > 0 {
			err = errors.New("keys are being reloaded")
		}
		return err
	})
}

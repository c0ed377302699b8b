package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/await"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/sink"
)

const (
	mostTries = 4 // for a key that keeps changing
	mostLate  = 2 // tries whose witnesses the stream outlasts, after which it is given up on
)

// confirmer tells keys that are wrong from those whose change is on its way. Comparing
// twice cannot, since a row that toggles between two values may differ alike each time. So:
//
//  1. Put a witness beside the key.
//  2. Read the key, and then its row.
//  3. Wait until the stream has passed that read, with no resync of the cache pending.
//  4. Look for the witness. If it is there, every change that the read saw was applied
//     before step 1, and so a key that differs is wrong.
//
// It is safe for concurrent use.
type confirmer struct {
	source   *source.Source
	sink     *sink.Sink
	patience time.Duration // with the stream
	stall    atomic.Pointer[error]
}

// stalled says why the stream was given up on. From then on, what differs may yet be put right by it.
func (c *confirmer) stalled() error {
	if reason := c.stall.Load(); reason != nil {
		return *reason
	}
	return nil
}

func (c *confirmer) giveUp(reason error) { c.stall.CompareAndSwap(nil, &reason) }

// A try that ends in one of these has proved nothing of any key.
var (
	errLate      = errors.New("the stream is too far behind")
	errUnsettled = errors.New("the cache is being resynced, or is no longer captured")
)

// confirm returns the suspects that are wrong, and how many changed too often to tell.
func (c *confirmer) confirm(ctx context.Context, cache *config.Cache, suspects []string) (wrong []Difference, changing int, err error) {
	settled := false // a try that ended well has just waited for the stream
	for tries, late := 0, 0; tries < mostTries && len(suspects) > 0; {
		if !settled { // waiting first keeps the witnesses' life short
			if err := c.settle(ctx, cache); err != nil {
				return nil, 0, err
			}
		}
		var proven []Difference
		proven, suspects, err = c.try(ctx, cache, suspects)
		wrong, settled = append(wrong, proven...), err == nil
		switch {
		case ctx.Err() != nil:
			return nil, 0, ctx.Err()
		case errors.Is(err, errLate):
			if late++; late == mostLate {
				c.giveUp(err)
			}
		case err == nil, errors.Is(err, errUnsettled):
			tries++
		default:
			return nil, 0, err
		}
	}
	return wrong, len(suspects), nil
}

// settle waits for the stream, and for the resyncs and reloads that it has called for.
func (c *confirmer) settle(ctx context.Context, caches ...*config.Cache) error {
	if c.stalled() == nil {
		timed, cancel := context.WithTimeout(ctx, c.patience)
		defer cancel()
		if err := await.Caches(timed, c.source, c.sink, caches); err != nil {
			c.giveUp(err)
		}
	}
	return ctx.Err()
}

func (c *confirmer) try(ctx context.Context, cache *config.Cache, keys []string) (wrong []Difference, undecided []string, err error) {
	witnesses, release, err := c.sink.Witnesses(ctx, keys)
	if err != nil {
		return nil, nil, err
	}
	defer release()
	binding, err := c.source.Bind(ctx, cache.Definition) // the table may have changed since the keys were suspected
	if err != nil {
		return nil, nil, err
	}
	differences, err := compare(ctx, c.sink, binding, keys, func(i int) bool { return witnesses[i].NoRow })
	if err != nil || len(differences) == 0 {
		return nil, nil, err
	}
	if err := c.awaitRead(ctx, cache); err != nil {
		return nil, keysOf(differences), err
	}
	undisturbed, err := c.sink.Undisturbed(ctx, witnesses)
	if err != nil {
		return nil, nil, err
	}
	i := 0
	for _, d := range differences {
		i += slices.Index(keys[i:], d.Key)
		unflushed := cache.Write == config.Behind && 0 < witnesses[i].TTL && witnesses[i].TTL <= sink.ProvisionalTTL
		if undisturbed[i] && !unflushed {
			wrong = append(wrong, d)
		} else {
			undecided = append(undecided, d.Key)
		}
	}
	return wrong, undecided, nil
}

// awaitRead is step 3.
func (c *confirmer) awaitRead(ctx context.Context, cache *config.Cache) error {
	if c.stalled() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, min(c.patience, sink.WitnessLife))
	defer cancel()
	state, err := await.Stream(ctx, c.source, c.sink)
	if err != nil {
		return fmt.Errorf("%w: %w", errLate, err)
	}
	if _, resyncing := state.Causes()[cache.Fingerprint()]; resyncing || state.Captured(state.Term.Server, cache.Name, cache.Fingerprint()) != nil {
		return errUnsettled
	}
	return nil
}

package sweep

import (
	"context"
	"slices"
	"time"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/await"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/sink"
)

const confirmRounds = 4

// confirmer tells keys that are wrong from those whose change is on its way. Comparing
// twice cannot, since a row that toggles between two values may differ alike each time. So:
//
//  1. Put a witness beside the key.
//  2. Read the key, and then its row.
//  3. Wait until the stream has passed that read, with no resync of the cache pending.
//  4. Look for the witness. If it is there, every change that the read saw was applied
//     before step 1, and so a key that differs is wrong.
//
// It serves one goroutine at a time.
type confirmer struct {
	source   *source.Source
	sink     *sink.Sink
	patience time.Duration // with the stream

	// stalled says why the stream was given up on. From then on, what differs may yet be put right by it.
	stalled error
}

// confirm returns the suspects that are wrong, and how many changed too often to tell.
func (c *confirmer) confirm(ctx context.Context, cache *config.Cache, suspects []string) (wrong []Difference, changing int, err error) {
	for round := 0; round < confirmRounds && len(suspects) > 0; round++ {
		// Waiting first keeps the witnesses' life short.
		if err := c.settle(ctx, cache); err != nil {
			return nil, 0, err
		}
		var proven []Difference
		if proven, suspects, err = c.try(ctx, cache, suspects); err != nil {
			return nil, 0, err
		}
		wrong = append(wrong, proven...)
	}
	return wrong, len(suspects), nil
}

// settle waits for the stream, and for the resyncs and reloads that it has called for.
func (c *confirmer) settle(ctx context.Context, caches ...*config.Cache) error {
	if c.stalled == nil {
		timed, cancel := context.WithTimeout(ctx, c.patience)
		defer cancel()
		c.stalled = await.Caches(timed, c.source, c.sink, caches)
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
	if c.stalled == nil && !c.streamPassed(ctx, cache) {
		return nil, keysOf(differences), ctx.Err()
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

func (c *confirmer) streamPassed(ctx context.Context, cache *config.Cache) bool {
	ctx, cancel := context.WithTimeout(ctx, min(c.patience, sink.WitnessLife))
	defer cancel()
	state, err := await.Stream(ctx, c.source, c.sink)
	if err != nil {
		return false
	}
	_, resyncing := state.Causes()[cache.Fingerprint()]
	return !resyncing && state.Captured(state.Term.Server, cache.Name, cache.Fingerprint()) == nil
}

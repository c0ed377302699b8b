package sweep

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/schema"
	"github.com/cachesync/cachesync/sink"
)

// owners finds the target that a key belongs to, in a time that does not grow with the number of caches.
type owners struct {
	byPrefix map[string][]*target
	lengths  []int          // of the prefixes
	others   []*schema.Keys // of the caches that some targets yield to
}

func newOwners(targets []*target, others []checkpoint.Cache) *owners {
	o := &owners{byPrefix: map[string][]*target{}}
	for _, t := range targets {
		prefix := t.keys[0].Template().Prefix()
		o.byPrefix[prefix] = append(o.byPrefix[prefix], t)
		if !slices.Contains(o.lengths, len(prefix)) {
			o.lengths = append(o.lengths, len(prefix))
		}
	}
	for i := range others {
		if keys := others[i].Keys(); keys != nil {
			o.others = append(o.others, keys)
		}
	}
	return o
}

func (o *owners) of(key string) *target {
	for _, length := range o.lengths {
		if length > len(key) {
			continue
		}
		for _, t := range o.byPrefix[key[:length]] {
			if t.owns(key) && (!t.yields || !slices.ContainsFunc(o.others, func(keys *schema.Keys) bool { return keys.Owns(key) })) {
				return t
			}
		}
	}
	return nil
}

// walk gives each the targets' keys in Redis, in chunks that it may keep, several at once.
func (o *owners) walk(ctx context.Context, pass *sink.Pass, each func(context.Context, *target, []string) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(chunksAtOnce)
	err := pass.Keys(ctx, o.commonPrefix(), func(keys []string) error {
		return o.share(keys, func(t *target, keys []string) error {
			group.Go(func() error { return each(ctx, t, keys) })
			return ctx.Err()
		})
	})
	return cmp.Or(group.Wait(), err)
}

// share gives each target those of the keys that it owns.
func (o *owners) share(keys []string, each func(*target, []string) error) error {
	owned := map[*target][]string{}
	for _, key := range keys {
		if t := o.of(key); t != nil {
			owned[t] = append(owned[t], key)
		}
	}
	for t, keys := range owned {
		if err := each(t, keys); err != nil {
			return err
		}
	}
	return nil
}

func (o *owners) owns(key string) bool { return o.of(key) != nil }

func (o *owners) commonPrefix() string {
	prefixes := slices.Sorted(maps.Keys(o.byPrefix))
	first, last := prefixes[0], prefixes[len(prefixes)-1]
	n := 0
	for n < len(first) && first[n] == last[n] {
		n++
	}
	return first[:n]
}

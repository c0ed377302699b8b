package sweep

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/schema"
	"github.com/cachesync/cachesync/sink"
)

// owners finds the target that a key belongs to, in a time that does not grow with the number of caches.
type owners struct {
	byPrefix schema.Prefixes[*target]
	common   string         // what every prefix begins with
	others   []*schema.Keys // of the caches that some targets yield to
}

func newOwners(targets []*target, others []checkpoint.Cache) *owners {
	o := &owners{common: targets[0].keys[0].Template().Prefix()}
	for _, t := range targets {
		prefix := t.keys[0].Template().Prefix()
		o.byPrefix.Add(prefix, t)
		for !strings.HasPrefix(prefix, o.common) {
			o.common = o.common[:len(o.common)-1]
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
	for t := range o.byPrefix.Of(key) {
		if t.owns(key) && (!t.yields || !slices.ContainsFunc(o.others, func(keys *schema.Keys) bool { return keys.Owns(key) })) {
			return t
		}
	}
	return nil
}

// walk gives each the targets' keys in Redis, in chunks that it may keep, several at once.
func (o *owners) walk(ctx context.Context, pass *sink.Pass, each func(context.Context, *target, []string) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(chunksAtOnce)
	err := pass.Keys(ctx, o.common, func(keys []string) error {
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

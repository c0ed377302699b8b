package sweep

import (
	"context"
	"fmt"
	"slices"

	"github.com/go-faster/jx"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
	"github.com/cachesync/cachesync/sink"
)

// ForeignError says that a new cache's keys already hold values that are not cachesync's.
type ForeignError struct {
	Cache  string
	Format config.Format
}

func (e *ForeignError) Error() string {
	return fmt.Sprintf("Redis already has keys of this shape that do not hold its rows in the %s format. "+
		"If the application stores its own values there, set `format: opaque`, and cachesync will only delete them; "+
		"otherwise delete them, or choose another key", e.Format)
}

// FindForeign returns a *ForeignError if the first sweep of those caches that are new would destroy what an application has stored.
// Keys that a cache of the last term, which may be nil, has stored are no application's.
func FindForeign(ctx context.Context, redis *sink.Sink, last *checkpoint.Term, bindings []*source.Binding) error {
	var targets []*target
	for _, binding := range bindings {
		if binding.Definition.Format != config.Opaque && !hasStored(last, binding.Definition.Name) {
			targets = append(targets, &target{keys: []*schema.Keys{binding.Keys}, binding: binding, yields: true})
		}
	}
	if len(targets) == 0 {
		return nil
	}
	pass, err := redis.OpenPass(ctx)
	if err != nil {
		return err
	}
	defer pass.Close()
	var ours []checkpoint.Cache
	if last != nil {
		ours = slices.DeleteFunc(slices.Clone(last.Caches), func(c checkpoint.Cache) bool { return c.Format == config.Opaque })
	}
	return newOwners(targets, ours).walk(ctx, pass, func(ctx context.Context, t *target, keys []string) error {
		cache := t.binding.Definition
		stored, err := redis.Peek(ctx, cache.Format, keys)
		if slices.ContainsFunc(stored, func(s sink.Stored) bool { return s.Exists() && !looksLikeValue(t.binding, s) }) {
			return &ForeignError{Cache: cache.Name, Format: cache.Format}
		}
		return err
	})
}

func hasStored(term *checkpoint.Term, cache string) bool {
	return term != nil && term.Cache(cache) != nil && term.Cache(cache).Format != config.Opaque
}

// looksLikeValue accepts what the cache may have stored itself. Members say nothing of where they came from.
func looksLikeValue(binding *source.Binding, stored sink.Stored) bool {
	switch {
	case binding.Definition.Query == "":
		return looksLikeRow(binding.Shape, stored)
	case binding.Definition.Format.IsCollection():
		return !stored.WrongType
	}
	all := true
	err := jx.DecodeBytes(stored.Value.JSON).Arr(func(d *jx.Decoder) error {
		row, err := d.Raw()
		all = all && looksLikeRow(binding.Shape, sink.Stored{Value: schema.Value{JSON: row}})
		return err
	})
	return all && err == nil
}

// looksLikeRow accepts a value of the right type that names a cached column. It may be stale, or lack others.
func looksLikeRow(shape *schema.Shape, stored sink.Stored) bool {
	found := false
	for pair := range slices.Chunk(stored.Value.Items, 2) {
		found = found || shape.Index(string(pair[0])) >= 0
	}
	if stored.Value.JSON == nil {
		return found
	}
	err := jx.DecodeBytes(stored.Value.JSON).ObjBytes(func(value *jx.Decoder, name []byte) error {
		found = found || shape.Index(string(name)) >= 0
		return value.Skip()
	})
	return found && err == nil
}

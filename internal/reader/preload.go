package reader

import (
	"context"
	"fmt"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/local"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
)

// Preload fills each local tier that has `preload`, as far as it has room. A cache that
// is behind is left empty, as its tier would not be served.
func (r *Reader) Preload(ctx context.Context) error {
	for _, c := range r.caches {
		if c.tier == nil || c.Config.Local.Preload == "" {
			continue
		}
		if err := c.preload(ctx); err != nil {
			return fmt.Errorf("preload cache %s: %w", c.Config.Name, err)
		}
	}
	return nil
}

func (c *Cache) preload(ctx context.Context) error {
	r := c.reader
	if err := r.CatchUp(ctx); err != nil {
		return err
	}
	if view, err := c.view(ctx, false); view == nil || view.Behind {
		return err
	}
	room := c.Config.Local.Size
	if c.Config.Local.Preload == "hot" {
		hot, err := HotKeys(ctx, r.sink)
		if err != nil {
			return err
		}
		return c.admit(ctx, namesOf(hot, c.Config.Name), &room)
	}
	binding, err := c.Binding(ctx)
	if err != nil {
		return err
	}
	for _, table := range binding.Tables {
		for rest, more := (source.Range{Table: table.Name}), true; more && room > 0; {
			var chunk source.Chunk
			err := source.InTurn(ctx, func() (err error) {
				if chunk, err = r.source.Walk(ctx, binding, rest, c.Config.Local.Preload, loadAtOnce); err != nil {
					return err
				}
				return c.admit(ctx, chunk.Keys, &room)
			})
			if err != nil {
				return err
			}
			rest.After, more = chunk.Last, chunk.Rows == loadAtOnce
		}
	}
	return nil
}

// admit loads the keys that Redis lacks, then reads them into the local tier, and takes their size from room.
func (c *Cache) admit(ctx context.Context, keys []string, room *int64) error {
	values := make([]schema.Value, len(keys))
	requests := func() []*request {
		all := make([]*request, len(keys))
		for i, key := range keys {
			all[i] = &request{key: key, value: &values[i], preload: true}
		}
		return all
	}
	if c.Config.Format != config.Opaque && len(keys) > 0 {
		if err := c.get(ctx, requests()); err != nil {
			return err
		}
	}
	// Word of those fills must pass first, or it would drop the entries.
	if err := c.reader.CatchUp(ctx); err != nil || len(keys) == 0 {
		return err
	}
	_, err := c.readRedis(ctx, requests(), false, false)
	for i, key := range keys {
		*room -= local.Size(key, values[i])
	}
	return err
}

package impact

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
)

// Load reads the catalog for some caches. Tables come from SHOW CREATE TABLE, which waits for DDL that
// is under way. The lists of shards and programs do not wait: after DDL, call it once that is visible.
func Load(ctx context.Context, src *source.Source, caches []config.Definition) (*Catalog, error) {
	server, err := src.Server(ctx)
	if err != nil {
		return nil, err
	}
	programs, err := src.Programs(ctx)
	if err != nil {
		return nil, fmt.Errorf("read views, routines and triggers: %w", err)
	}
	c, err := newCatalog(server, programs, caches)
	if err != nil {
		return nil, err
	}
	if c.logsCascades, err = src.LogsCascades(ctx); err != nil {
		return nil, err
	}
	if err := c.loadTables(ctx, src); err != nil {
		return nil, err
	}
	return c, nil
}

// loadTables reads the watched tables, then their parents, and so on.
func (c *Catalog) loadTables(ctx context.Context, src *source.Source) error {
	var names []schema.TableName
	for _, each := range c.caches {
		for _, pattern := range each.Tables() {
			shards := []schema.TableName{schema.TableName(pattern)}
			if pattern.IsGlob() {
				var err error
				if shards, err = src.Tables(ctx, pattern); err != nil {
					return err
				}
			}
			names = append(names, shards...)
		}
	}

	asked := map[schema.TableName]bool{}
	var denied []schema.TableName
	for len(names) > 0 {
		names = slices.DeleteFunc(names, func(name schema.TableName) bool {
			again := asked[c.fold(name)]
			asked[c.fold(name)] = true
			return again
		})
		definitions, err := showTables(ctx, src, names)
		if err != nil {
			return err
		}
		var parents []schema.TableName
		for i, definition := range definitions {
			if definition.denied {
				denied = append(denied, names[i])
			} else if definition.text != "" {
				parents = append(parents, c.add(readTable(c.fold(names[i]), definition.text))...)
			}
		}
		names = parents
	}
	c.unreadable = slices.DeleteFunc(denied, func(name schema.TableName) bool { return len(c.children[c.fold(name)]) == 0 })
	return nil
}

type shown struct {
	text   string
	denied bool
}

// showAtOnce hides the round trips for hundreds of tables.
const showAtOnce = 4

func showTables(ctx context.Context, src *source.Source, names []schema.TableName) ([]shown, error) {
	answers := make([]shown, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(showAtOnce)
	for i, name := range names {
		group.Go(func() (err error) {
			answers[i].text, answers[i].denied, err = src.ShowTable(ctx, name)
			return err
		})
	}
	return answers, group.Wait()
}

package cdc

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/cachesync/cachesync/cdc/internal/rows"
	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/impact"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
)

// decoder reads a table's row events, or says why that cannot be done.
type decoder struct {
	*rows.Table
	err error
}

// table is a table, as one table map describes it, whose rows bear on some cache.
type table struct {
	name   schema.TableName
	caches []string
	isKey  func(column string) bool
	rows   decoder

	// A parent's columns are decoded apart, so that those which no cache uses stay in the capture.
	cascades      []*cascade
	cascadeCaches []string
	parents       decoder
}

const (
	rememberedTables = 16 << 10
	idAndFlags       = 8 // the bytes that a table map or a row event starts with
)

// tables knows what table maps and statements mean for the caches.
type tables struct {
	Options
	watch   Watch
	barrier *barrier
	known   map[string]*table // by the table map after its id; nil for one that is not watched

	// The catalog reflects every statement logged before catalogFrom, and may reflect those before catalogTo.
	catalog                *impact.Catalog
	catalogFrom, catalogTo checkpoint.Position
}

// loadCatalog reads the foreign keys and the like as they are now. It returns once
// everything that was in the binlog when it was called is visible.
func (t *tables) loadCatalog(ctx context.Context) error {
	from, err := t.Source.Sample(ctx)
	if err != nil {
		return err
	}
	if err := t.barrier.passAll(ctx, from.Server); err != nil {
		return err
	}
	if t.catalog, err = impact.Load(ctx, t.Source, config.Definitions(t.Term.Caches)); err != nil {
		return err
	}
	to, err := t.Source.Sample(ctx)
	t.catalogFrom, t.catalogTo, t.known = from.Position, to.Position, map[string]*table{}
	return err
}

// judge returns what a statement, logged at a position, does to the caches.
func (t *tables) judge(ctx context.Context, statement impact.Statement, at checkpoint.Position) (impact.Effect, error) {
	statement.Stale = at.Compare(t.catalogTo) < 0
	effect := t.catalog.Statement(statement)
	if t.Server.MariaDB && len(effect.Caches) > 0 {
		clear(t.known) // a type may have changed in a way that its table map does not show
	}
	if effect.Reload && at.Compare(t.catalogFrom) >= 0 {
		return effect, t.loadCatalog(ctx)
	}
	return effect, nil
}

// find returns the table that a table map describes, or nil if it bears on no cache.
func (t *tables) find(ctx context.Context, tableMap []byte) (*table, error) {
	description := tableMap[min(idAndFlags, len(tableMap)):]
	if found, ok := t.known[string(description)]; ok {
		return found, nil
	}
	found, err := t.describe(ctx, tableMap)
	if err != nil {
		return nil, err
	}
	if len(t.known) >= rememberedTables {
		clear(t.known)
	}
	t.known[string(description)] = found
	return found, nil
}

func (t *tables) describe(ctx context.Context, tableMap []byte) (*table, error) {
	name, err := rows.Identify(tableMap)
	if err != nil {
		return nil, &UnreadableError{"the binlog has a damaged table map: " + err.Error()}
	}
	found := &table{name: name}
	for _, cache := range t.watch.Caches(name) {
		found.caches = append(found.caches, cache.Name)
	}
	var referenced []string
	for _, c := range t.catalog.Cascades(name) {
		found.cascades, found.cascadeCaches = append(found.cascades, newCascade(c)), append(found.cascadeCaches, c.Cache)
		referenced = slices.AppendSeq(append(referenced, c.Referenced...), maps.Values(c.Gives))
	}
	if len(found.caches)+len(found.cascades) == 0 {
		return nil, nil
	}
	var live *schema.Table
	if t.Server.MariaDB {
		// If it is gone or changed since, the statement that did it comes later and resyncs.
		live, err = t.Source.Describe(ctx, name)
		if err != nil && !source.IsUnusable(err) {
			return nil, err
		}
	}
	found.isKey = t.watch.IsKey(name)
	before, after := t.watch.images(name, found.isKey, t.Whole)
	found.rows.Table, found.rows.err = rows.NewTable(tableMap, t.Server.MariaDB, live, before, after)
	if len(found.cascades) > 0 {
		isReferenced := func(column string) bool {
			return slices.ContainsFunc(referenced, func(name string) bool { return strings.EqualFold(name, column) })
		}
		found.parents.Table, found.parents.err = rows.NewTable(tableMap, t.Server.MariaDB, live, isReferenced, isReferenced)
	}
	return found, nil
}

package source

import (
	"context"
	"fmt"
	"slices"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/schema"
)

// Binding is a cache's definition, checked against the schema as it was when Bind
// read it. A load notices a column or a table that has gone, but not one that has
// been added, so bind again whenever DDL touches the cache.
type Binding struct {
	Definition config.Definition

	// Tables is empty while a glob matches nothing. The key's types are then
	// unknown: KeyTypes is nil, and Keys owns nothing. It is also empty for a cache with depends_on.
	Tables   []*schema.Table
	Keys     *schema.Keys
	KeyTypes []schema.Type
	Shape    *schema.Shape // the cached columns; none for an opaque cache

	KeyScales []int  // the digits after the point in each field
	Volatile  string // what lets a query's result change while no table does, such as NOW()

	loader *loader      // nil if the cache is opaque or has no table
	query  *queryLoader // nil if it has no query
}

// Bind checks a definition against the live schema. An *UnusableError names the
// cause and the fix; any other error is worth retrying.
func (s *Source) Bind(ctx context.Context, def config.Definition) (*Binding, error) {
	return s.bind(ctx, def, nil)
}

// bind is given the definition's one table if that has been described already.
func (s *Source) bind(ctx context.Context, def config.Definition, described *schema.Table) (*Binding, error) {
	template, err := def.Template()
	if err != nil {
		return nil, badKey(err)
	}
	if len(def.DependsOn) > 0 {
		return s.bindDependent(ctx, def, template)
	}
	tables := []*schema.Table{described}
	if described == nil {
		if tables, err = s.describeAll(ctx, def.Table); err != nil {
			return nil, err
		}
	}
	b := &Binding{Definition: def, Tables: tables, Keys: template.Typed(nil), Shape: schema.NewShape(schema.TableName{}, nil)}
	if len(tables) == 0 {
		return b, nil
	}
	fields := template.Fields()
	if err := b.checkTables(fields); err != nil {
		return nil, err
	}
	first := tables[0]
	for _, field := range fields {
		column := &first.Columns[first.Index(field)]
		b.KeyTypes, b.KeyScales = append(b.KeyTypes, column.Type), append(b.KeyScales, column.Scale)
	}
	b.Keys = template.Typed(b.KeyTypes)
	if err := b.Keys.Check(); err != nil {
		return nil, badKey(err)
	}
	b.Shape = selection(first, b.caches).Shape()
	if def.Format != config.Opaque {
		if len(b.Shape.Fields) == 0 {
			return nil, unusable("correct columns or exclude", "no column of %s is left to cache", first.Name)
		}
		b.loader = newLoader(s, b)
	}
	return b, nil
}

func badKey(err error) error { return unusable("correct the cache's key", "%v", err) }

func (s *Source) describeAll(ctx context.Context, pattern schema.TablePattern) ([]*schema.Table, error) {
	if !pattern.IsGlob() {
		return s.describe(ctx, pattern.DB, []string{pattern.Name})
	}
	names, err := s.Tables(ctx, pattern)
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return nil, s.checkReadable(ctx, pattern) // perhaps they are there, but hidden
	}
	tables, err := s.describeMany(ctx, names)
	if IsUnusable(err) {
		if now, _ := s.Tables(ctx, pattern); !slices.Equal(now, names) { // a shard that has just been dropped is no fault
			return nil, fmt.Errorf("the tables %s changed while they were being described", pattern)
		}
	}
	return tables, err
}

// describeMany takes names in order of their database.
func (s *Source) describeMany(ctx context.Context, names []schema.TableName) ([]*schema.Table, error) {
	var tables []*schema.Table
	for len(names) > 0 {
		db := names[0].DB
		var inDB []string
		for ; len(names) > 0 && names[0].DB == db; names = names[1:] {
			inDB = append(inDB, names[0].Name)
		}
		described, err := s.describe(ctx, db, inDB)
		if err != nil {
			return nil, err
		}
		tables = append(tables, described...)
	}
	return tables, nil
}

func (b *Binding) caches(column string) bool {
	return b.Definition.Format != config.Opaque && b.Definition.Caches(column)
}

// selection selects the columns that keep accepts, in table order.
func selection(table *schema.Table, keep func(column string) bool) *schema.Selection {
	columns := slices.DeleteFunc(slices.Clone(table.Columns), func(c schema.Column) bool { return !keep(c.Name) })
	primary := make([]string, len(table.Primary))
	for i, column := range table.Primary {
		primary[i] = table.Columns[column].Name
	}
	return schema.NewSelection(table.Name, columns, primary)
}

package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/schema"
)

// Binding is a cache's definition, checked against the schema as it was when Bind
// read it. A load notices a column or a table that has gone, but not one that has
// been added, so bind again whenever DDL touches the cache.
type Binding struct {
	Definition config.Definition

	// Tables is empty while a glob matches nothing. The key's types are then
	// unknown: KeyTypes is nil, and Keys owns nothing.
	Tables   []*schema.Table
	Keys     *schema.Keys
	KeyTypes []schema.Type
	Shape    *schema.Shape // the cached columns; none for an opaque cache

	loader *loader // nil if the cache is opaque or has no table
}

// Bind checks a definition against the live schema. An *UnusableError names the
// cause and the fix; any other error is worth retrying.
func (s *Source) Bind(ctx context.Context, def config.Definition) (*Binding, error) {
	if def.Query != "" || len(def.DependsOn) > 0 {
		return nil, unusable("give it a table", "cache %s has query or depends_on, which cannot be bound", def.Name)
	}
	template, err := def.Template()
	if err != nil {
		return nil, badKey(err)
	}
	tables, err := s.describeAll(ctx, def.Table)
	if err != nil {
		return nil, err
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
		b.KeyTypes = append(b.KeyTypes, first.Columns[first.Index(field)].Type)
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

func (b *Binding) checkTables(fields []string) error {
	for _, table := range b.Tables {
		err := errors.Join(
			checkNames(table, "key", fields),
			checkNames(table, "columns", b.Definition.Columns),
			checkNames(table, "exclude", b.Definition.Exclude), // misspelt, it would let a secret into the cache
		)
		if err == nil && b.Definition.Format != config.Opaque {
			err = checkUnique(table, fields)
		}
		if err == nil {
			err = b.checkAgreement(b.Tables[0], table, fields)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func checkNames(table *schema.Table, setting string, names []string) error {
	for _, name := range names {
		if table.Index(name) < 0 {
			all := make([]string, len(table.Columns))
			for i := range all {
				all[i] = table.Columns[i].Name
			}
			return unusable(suggest(name, all, "correct it, or add the column"), "%s names %q, but %s has no such column", setting, name, table.Name)
		}
	}
	return nil
}

// suggest adds the nearest known name to a fix.
func suggest(name string, known []string, fix string) string {
	if len(known) == 0 {
		return fix
	}
	distance := func(other string) int {
		return levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(other))
	}
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	return fmt.Sprintf("%s (the nearest name is %q)", fix, nearest)
}

func checkUnique(table *schema.Table, fields []string) error {
	inKey := map[int]bool{}
	var quoted []string
	for _, field := range fields {
		i := table.Index(field)
		if table.Columns[i].Type == schema.JSON {
			return unusable("use another column, such as one generated from it", "key column %s of %s is JSON, which no index can find", field, table.Name)
		}
		if !inKey[i] {
			inKey[i], quoted = true, append(quoted, schema.Quote(table.Columns[i].Name))
		}
	}
	for _, unique := range table.Unique {
		if !slices.ContainsFunc(unique, func(i int) bool { return !inKey[i] }) {
			return nil
		}
	}
	columns := strings.Join(quoted, ", ")
	return unusable(
		fmt.Sprintf("put every column of a unique key in it, use format: opaque, or run ALTER TABLE %s ADD UNIQUE (%s);", table.Name.SQL(), columns),
		"the key's columns (%s) are not unique in %s, so a key could name several rows", columns, table.Name)
}

// checkAgreement compares two shards in all that bears on a key or a value, so that one statement can read both.
func (b *Binding) checkAgreement(first, other *schema.Table, fields []string) error {
	mine, theirs := b.signatures(first, fields), b.signatures(other, fields)
	for i := range max(len(mine), len(theirs)) {
		at := func(signatures []string) string {
			if i >= len(signatures) {
				return "no further column"
			}
			return signatures[i]
		}
		if at(mine) != at(theirs) {
			return unusable("alter them to agree, or list in columns only what they share",
				"the shards differ: %s has %s where %s has %s", first.Name, at(mine), other.Name, at(theirs))
		}
	}
	return nil
}

// signatures describes the key's columns and then the cached ones.
func (b *Binding) signatures(table *schema.Table, fields []string) []string {
	var all []string
	for _, field := range fields {
		all = append(all, signature(&table.Columns[table.Index(field)], true))
	}
	for i := range table.Columns {
		if c := &table.Columns[i]; b.caches(c.Name) {
			all = append(all, signature(c, false))
		}
	}
	return all
}

func signature(c *schema.Column, inKey bool) string {
	text := schema.Quote(c.Name) + " " + c.DataType
	switch {
	case c.Type == schema.Decimal || c.Type == schema.Float:
		text += fmt.Sprintf("(%d,%d)", c.Precision, c.Scale)
	case c.DataType == "bit":
		text += fmt.Sprintf("(%d)", c.Precision)
	case c.Scale > 0:
		text += fmt.Sprintf("(%d)", c.Scale)
	case inKey && c.Labels != nil:
		text += fmt.Sprintf("%q", c.Labels)
	case inKey && c.Length > 0, c.DataType == "binary":
		text += fmt.Sprintf("(%d)", c.Length)
	}
	if c.Unsigned {
		text += " unsigned"
	}
	return strings.TrimSpace(text + " " + c.Collation)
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

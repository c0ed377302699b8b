package source

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/sqltext"
	"github.com/cachesync/cachesync/schema"
)

// dependencies is a cache's depends_on, checked against the schema.
type dependencies struct {
	source *Source
	def    *config.Definition
	fields []string

	tables [][]*schema.Table // of each dependency
	all    []*schema.Table
	givers [][]giver // of each field
}

// giver is a column whose values become those of a key's field.
type giver struct {
	schema.Column
	origin string // for errors
}

// bindDependent is Bind for a cache that has depends_on.
func (s *Source) bindDependent(ctx context.Context, def config.Definition, template *schema.Template) (*Binding, error) {
	b := &Binding{Definition: def, Shape: schema.NewShape(schema.TableName{}, nil)}
	d := &dependencies{source: s, def: &b.Definition, fields: template.Fields()}
	d.givers = make([][]giver, len(d.fields))
	for _, step := range []func(context.Context) error{d.describe, d.bindLookups} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	if def.Format == config.Opaque {
		for _, givers := range d.givers {
			column := schema.Column{Type: schema.Text} // which claims whatever the application may put there
			if len(givers) > 0 && !slices.ContainsFunc(givers, func(g giver) bool { return g.Type != givers[0].Type }) {
				column = givers[0].Column
			}
			b.KeyTypes, b.KeyScales = append(b.KeyTypes, column.Type), append(b.KeyScales, column.Scale)
		}
		b.Keys = template.Typed(b.KeyTypes)
		return b, nil
	}
	if err := d.bindQuery(ctx, b, template); err != nil {
		return nil, err
	}
	return b, nil
}

func (d *dependencies) describe(ctx context.Context) error {
	described := map[schema.TablePattern][]*schema.Table{}
	for _, dependency := range d.def.DependsOn {
		tables, known := described[dependency.Table]
		if !known {
			var err error
			if tables, err = d.source.describeAll(ctx, dependency.Table); err != nil {
				return err
			}
			described[dependency.Table], d.all = tables, append(d.all, tables...)
		}
		d.tables = append(d.tables, tables)
		for _, table := range tables {
			if err := checkNames(table, "depends_on", dependency.Columns()); err != nil {
				return err
			}
			for i, field := range d.fields {
				if name, given := dependency.Gives(field); given {
					d.givers[i] = append(d.givers[i], giver{table.Columns[table.Index(name)], table.Name.String() + "." + name})
				}
			}
		}
	}
	return nil
}

// bindLookups checks each lookup, and that together they miss no key.
//
// A lookup runs some time after its change, and the rows that linked that change to a key may be
// gone by then. Their own changes come later in the stream, and find the key: of the rows on one
// path that have changed, the one nearest to the key has an unchanged way there. That needs every
// table that a lookup reads to be in depends_on, and to have a way to the key that ends.
func (d *dependencies) bindLookups(ctx context.Context) error {
	reads := make([][]*schema.Table, len(d.tables))
	for i, dependency := range d.def.DependsOn {
		if dependency.Lookup == "" || len(d.tables[i]) == 0 {
			continue
		}
		var err error
		if reads[i], err = d.bindLookup(ctx, dependency.Lookup, d.tables[i][0]); err != nil {
			return err
		}
	}
	leads := map[schema.TableName]bool{}
	isStranded := func(table *schema.Table) bool { return !leads[table.Name] }
	for range d.tables {
		for i, tables := range d.tables {
			if !slices.ContainsFunc(reads[i], isStranded) {
				for _, table := range tables {
					leads[table.Name] = true
				}
			}
		}
	}
	if i := slices.IndexFunc(d.all, isStranded); i >= 0 {
		return unusable("start from the changed row's own :columns, and read only tables that are nearer to the key",
			"the lookup for %s goes round in a circle, so it would not find the keys of a deleted row", d.all[i].Name)
	}
	return nil
}

func (d *dependencies) bindLookup(ctx context.Context, text string, table *schema.Table) (reads []*schema.Table, err error) {
	subject := "the lookup for " + table.Name.String()
	query, err := parseQuery(subject, text)
	if err != nil {
		return nil, err
	}
	l := lookup{query: query}
	var samples []any
	for _, name := range query.Names() {
		column := table.Columns[table.Index(name)]
		if column.Type == schema.Float {
			return nil, unusable("link the tables by another column", "%s takes :%s, a %s, which cannot be matched exactly", subject, name, column.DataType)
		}
		l.columns, samples = append(l.columns, widest(column.Type, column.Scale)), append(samples, sampleOf(column.Type))
	}
	columns, err := d.source.probe(ctx, subject, l.statement(1), l.appendArguments(nil, samples))
	if err != nil {
		return nil, err
	}
	positions, err := fieldColumns(d.fields, columns)
	if err != nil {
		return nil, unusable("name its columns after the key's fields, with AS", "%s %v", subject, err)
	}
	for i, position := range positions {
		if position >= 0 {
			column := widest(columns[position].Type, columns[position].Scale)
			if columns[position].DataType == "year" {
				column = columns[position]
			}
			d.givers[i] = append(d.givers[i], giver{column, subject})
		}
	}
	traced, err := d.source.trace(ctx, subject, l.statement(1), d.all)
	if err == nil && traced.volatile != "" {
		err = unusable("remove it: a lookup may well find too many keys", "%s uses %s, so it could miss keys that were cached earlier", subject, traced.volatile)
	}
	if err != nil {
		return nil, err
	}
	return traced.read, nil
}

func parseQuery(subject, text string) (*sqltext.Query, error) {
	query, err := sqltext.ParseQuery(text)
	if err != nil {
		problem, fix, _ := strings.Cut(err.Error(), ": ")
		return nil, unusable(fix, "%s %s", subject, problem)
	}
	return query, nil
}

// sampleOf returns an argument of the type, from which a server can tell the types of a result.
func sampleOf(kind schema.Type) any {
	switch kind {
	case schema.Integer:
		return int64(0)
	case schema.Binary:
		return []byte{0}
	case schema.Date, schema.DateTime, schema.Timestamp:
		return "2000-01-01"
	default:
		return "0"
	}
}

// probe has the server check a statement, and returns the columns of its result. It reads no row. As
// a derived table the statement can only be a SELECT, without INTO, whose columns have distinct names.
func (s *Source) probe(ctx context.Context, subject, statement string, args []any) ([]schema.Column, error) {
	columns, err := func() ([]schema.Column, error) {
		tx, err := s.control.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
		if err != nil {
			return nil, err
		}
		defer func() { _ = tx.Rollback() }() // it has written nothing
		prepared, err := tx.PrepareContext(ctx, derived(statement)+" LIMIT 0")
		if err != nil {
			return nil, err
		}
		defer prepared.Close()
		rows, err := prepared.QueryContext(ctx, args...)
		if err != nil {
			return nil, err
		}
		defer rows.Close()
		columns, err := schema.ResultColumns(rows)
		if err != nil {
			return nil, err
		}
		return columns, rows.Err()
	}()
	switch {
	case err == nil:
		return columns, nil
	case serverCode(err) == 0, isPassing(err):
		return nil, fmt.Errorf("check %s: %w", subject, err)
	case isDenied(err):
		logInAgain(s.control)
	}
	return nil, unusable("correct it, or the grants", "MySQL refuses %s (%v)", subject, err)
}

// derived selects all of a statement. The line break ends a comment.
func derived(statement string) string { return "SELECT * FROM (" + statement + "\n) AS q" }

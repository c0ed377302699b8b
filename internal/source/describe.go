package source

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/cachesync/cachesync/schema"
)

const (
	baseTable      = "BASE TABLE"
	versionedTable = "SYSTEM VERSIONED"
)

// Tables returns the tables that match a pattern and that the user can see, in order. Views are left out.
func (s *Source) Tables(ctx context.Context, pattern schema.TablePattern) ([]schema.TableName, error) {
	server, err := readState(ctx, s.control)
	if err != nil {
		return nil, err
	}
	inDB, db := matching("TABLE_SCHEMA", pattern.DB)
	named, name := matching("TABLE_NAME", pattern.Name)
	rows, err := texts(ctx, s.control, "SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES WHERE "+
		inDB+" AND "+named+" AND TABLE_TYPE IN (?, ?)", db, name, baseTable, versionedTable)
	if err != nil {
		return nil, fmt.Errorf("list the tables %s: %w", pattern, err)
	}
	slices.SortFunc(rows, slices.Compare)
	var names []schema.TableName
	for _, row := range rows {
		if name := (schema.TableName{DB: row[0], Name: row[1]}); pattern.Match(name, server.Server.FoldCase) {
			names = append(names, name)
		}
	}
	return names, nil
}

// matching returns a condition that admits at least the names that a glob does.
// With an equality the server need not look at every table.
func matching(column, glob string) (condition, argument string) {
	if !strings.Contains(glob, "*") {
		return column + " = ?", glob
	}
	return column + " LIKE ?", strings.NewReplacer("*", "%", `\`, "_").Replace(glob)
}

// Describe returns a table as it is now, never as it was before a DDL statement
// whose event has arrived. A view, a missing table or a missing grant is an *UnusableError.
func (s *Source) Describe(ctx context.Context, name schema.TableName) (*schema.Table, error) {
	tables, err := s.describe(ctx, name.DB, []string{name.Name})
	if err != nil {
		return nil, err
	}
	return tables[0], nil
}

// describe reads several tables of one database together.
func (s *Source) describe(ctx context.Context, db string, names []string) ([]*schema.Table, error) {
	args := []any{db}
	for _, name := range names {
		if err := s.open(ctx, schema.TableName{DB: db, Name: name}); err != nil {
			return nil, err
		}
		args = append(args, name)
	}
	d := description{
		source: s, args: args, tables: map[schema.TableName]*schema.Table{},
		where: " WHERE TABLE_SCHEMA = ? AND TABLE_NAME IN (" + repeat("?", ", ", len(names)) + ")",
	}
	for _, read := range []func(context.Context) error{d.readTables, d.readColumns, d.readKeys} {
		if err := read(ctx); err != nil {
			return nil, fmt.Errorf("describe the tables of %s: %w", db, err)
		}
	}
	tables := make([]*schema.Table, len(names))
	for i, name := range names {
		var err error
		if tables[i], err = d.find(schema.TableName{DB: db, Name: name}); err != nil {
			return nil, err
		}
	}
	return tables, nil
}

func repeat(text, separator string, n int) string {
	return strings.TrimSuffix(strings.Repeat(text+separator, n), separator)
}

// open makes the server open a table, which waits for the lock that DDL holds until
// it has committed; information_schema does not wait. It also proves the grant on
// every column, without which information_schema would leave some out.
func (s *Source) open(ctx context.Context, name schema.TableName) error {
	switch err := s.trySelect(ctx, name); {
	case IsMissing(err):
		return s.missing(ctx, name)
	case serverCode(err) == codeInvalidView:
		return notATable(name, "VIEW")
	case isDenied(err):
		return s.denied(ctx, name.DB, name.String())
	case err != nil:
		return fmt.Errorf("describe %s: %w", name, err)
	}
	return nil
}

func (s *Source) trySelect(ctx context.Context, name schema.TableName) error {
	_, err := s.control.ExecContext(ctx, "SELECT * FROM "+name.SQL()+" LIMIT 0")
	return err
}

func (s *Source) missing(ctx context.Context, name schema.TableName) error {
	others, _ := s.Tables(ctx, schema.TablePattern{DB: name.DB, Name: "*"}) // only for a hint
	names := make([]string, len(others))
	for i, other := range others {
		names[i] = other.Name
	}
	return unusable(suggest(name.Name, names, "create it, or correct the cache's table"), "table %s does not exist", name)
}

func (s *Source) denied(ctx context.Context, db, tables string) error {
	account, err := s.Account(ctx)
	if err != nil {
		return err
	}
	logInAgain(s.control)
	return unusable(grantSelect(db, account), "%s may not read %s", account, tables)
}

func notATable(name schema.TableName, kind string) error {
	return unusable("name the table behind it; a query may read it, with the tables behind it in depends_on",
		"%s is a %s, and the binlog has rows only for tables", name, strings.ToLower(kind))
}

// description gathers what information_schema says of some tables. DDL may run
// between its queries, so each allows for what the one before did not see.
type description struct {
	source *Source
	where  string
	args   []any
	tables map[schema.TableName]*schema.Table
	kinds  map[*schema.Table]string
}

func (d *description) readTables(ctx context.Context) error {
	rows, err := texts(ctx, d.source.control, "SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE FROM information_schema.TABLES"+d.where, d.args...)
	d.kinds = make(map[*schema.Table]string, len(rows))
	for _, row := range rows {
		table := &schema.Table{Name: schema.TableName{DB: row[0], Name: row[1]}}
		if row[2] == versionedTable {
			table.RowEnd = "row_end" // unless it declares a column of its own for that
		}
		d.tables[table.Name], d.kinds[table] = table, row[2]
	}
	return err
}

func (d *description) readColumns(ctx context.Context) error {
	query := "SELECT " + columnFields + " FROM information_schema.COLUMNS" + d.where + " ORDER BY ORDINAL_POSITION"
	return eachRow(ctx, d.source.control, query, d.args, func(rows *sql.Rows) error {
		c, err := scanColumn(rows)
		if table := d.tables[c.table]; table != nil {
			table.Columns = append(table.Columns, c.Column)
			if c.rowEnd {
				table.RowEnd = c.Name
			}
		}
		return err
	})
}

func (d *description) readKeys(ctx context.Context) error {
	rows, err := texts(ctx, d.source.control, "SELECT TABLE_SCHEMA, TABLE_NAME, INDEX_NAME, COLUMN_NAME FROM information_schema.STATISTICS"+
		d.where+" AND NON_UNIQUE = 0 ORDER BY INDEX_NAME, SEQ_IN_INDEX", d.args...)
	type key struct {
		table *schema.Table
		name  string
	}
	var keys []key
	columns := map[key][]int{}
	for _, row := range rows {
		k := key{d.tables[schema.TableName{DB: row[0], Name: row[1]}], row[2]}
		// The rows that a SELECT sees all have the same RowEnd, so the rest of a key is unique among them.
		if k.table == nil || row[3] != "" && row[3] == k.table.RowEnd {
			continue
		}
		if columns[k] == nil {
			keys = append(keys, k)
		}
		columns[k] = append(columns[k], k.table.Index(row[3]))
	}
	for _, k := range keys {
		if slices.Contains(columns[k], -1) { // a key on an expression
			continue
		}
		k.table.Unique = append(k.table.Unique, columns[k])
		if k.name == "PRIMARY" {
			k.table.Primary = columns[k]
		}
	}
	return err
}

// find returns a table that the server has opened under this name. If it lists
// it under another case, then it folds case.
func (d *description) find(name schema.TableName) (*schema.Table, error) {
	table := d.tables[name]
	if table == nil {
		for listed, candidate := range d.tables {
			if strings.EqualFold(listed.String(), name.String()) {
				table = candidate
			}
		}
	}
	if table == nil || len(table.Columns) == 0 {
		return nil, fmt.Errorf("table %s changed while it was being described", name)
	}
	if kind := d.kinds[table]; kind != baseTable && kind != versionedTable {
		return nil, notATable(name, kind)
	}
	return table, nil
}

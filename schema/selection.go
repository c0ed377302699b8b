package schema

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"
)

// Selection renders the rows of a SELECT. They must come from a prepared
// statement, since the text protocol rounds FLOAT, on a connection that has
// time_zone '+00:00' and utf8mb4, and neither parseTime nor tinyInt1IsBool.
//
// A Selection serves one goroutine. Clone makes another.
type Selection struct {
	shape   *Shape
	columns []Column
	writer  RowWriter
	targets []any // a *target for each column, as sql.Rows.Scan wants them
}

// NewSelection returns the selection of the given columns, in that order.
func NewSelection(table TableName, columns []Column, primary []string) *Selection {
	fields := make([]Field, len(columns))
	for i, c := range columns {
		isColumn := func(name string) bool { return strings.EqualFold(name, c.Name) }
		fields[i] = Field{Name: c.Name, Type: c.Type, Primary: slices.ContainsFunc(primary, isColumn)}
	}
	return (&Selection{shape: NewShape(table, fields), columns: slices.Clone(columns)}).Clone()
}

// Clone returns a Selection of the same Shape for another goroutine. It may be
// called while s is in use.
func (s *Selection) Clone() *Selection {
	clone := &Selection{shape: s.shape, columns: s.columns, targets: make([]any, len(s.columns))}
	targets := make([]target, len(s.columns))
	for i := range targets {
		targets[i] = target{column: &s.columns[i], writer: &clone.writer}
		clone.targets[i] = &targets[i]
	}
	return clone
}

// Shape returns the shape of the rows that Scan returns.
func (s *Selection) Shape() *Shape { return s.shape }

// SQL returns the select list.
func (s *Selection) SQL() string {
	names := make([]string, len(s.columns))
	for i, c := range s.columns {
		names[i] = Quote(c.Name)
	}
	return strings.Join(names, ", ")
}

// Scan renders the current row.
func (s *Selection) Scan(arena *Arena, rows *sql.Rows) (Row, error) {
	s.writer = arena.Begin(s.shape)
	if err := rows.Scan(s.targets...); err != nil {
		return Row{}, err
	}
	return s.writer.Finish(), nil
}

// target renders one column out of the driver's own buffer. database/sql calls
// the targets in order.
type target struct {
	column *Column
	writer *RowWriter
}

// Scan implements sql.Scanner.
func (t *target) Scan(value any) error {
	t.writer.Next()
	var ok bool
	if t.writer.Bytes, ok = t.column.appendSelected(t.writer.Bytes, value); !ok {
		return fmt.Errorf("a value of Go type %T does not fit the type %s: the column has changed, or the connection has parseTime or tinyInt1IsBool on",
			value, t.column.DataType)
	}
	if t.column.Type == JSON && value != nil {
		t.writer.EndDocument()
	}
	return nil
}

// ResultColumns describes the result of any query, as far as rendering needs.
func ResultColumns(rows *sql.Rows) ([]Column, error) {
	types, err := rows.ColumnTypes()
	if err != nil {
		return nil, err
	}
	columns := make([]Column, len(types))
	for i, t := range types {
		dataType, unsigned := strings.CutPrefix(strings.ToLower(t.DatabaseTypeName()), "unsigned ")
		nullable, _ := t.Nullable()
		columns[i] = Column{Name: t.Name(), Type: TypeOf(dataType), DataType: dataType, Unsigned: unsigned, Nullable: nullable}
		if _, scale, ok := t.DecimalSize(); ok && columns[i].Type != Float {
			columns[i].Scale = int(scale)
		}
	}
	return columns, nil
}

// TypeOf returns the Type for the server's name of a type, in lower case. A type
// that it does not know is Text, which is how servers send their additions.
func TypeOf(dataType string) Type {
	switch dataType {
	case "tinyint", "smallint", "mediumint", "int", "bigint", "year", "bit":
		return Integer
	case "decimal":
		return Decimal
	case "float", "double":
		return Float
	case "binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob", "vector",
		"geometry", "point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon",
		"geomcollection", "geometrycollection":
		return Binary
	case "date":
		return Date
	case "time":
		return Time
	case "datetime":
		return DateTime
	case "timestamp":
		return Timestamp
	case "json":
		return JSON
	}
	return Text
}

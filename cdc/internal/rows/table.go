// Package rows turns the binlog's row events into rendered rows, straight from
// their bytes.
//
// A value comes out as the bytes that schema.Selection gives for it, or not at
// all: one that the event lacks, or that might differ, is left out of its row.
package rows

import (
	"fmt"
	"strings"

	"github.com/cachesync/cachesync/schema"
)

const (
	maxShapes  = 256      // kept per table; odd row images can ask for any number
	maxScratch = 64 << 10 // bytes of a buffer that is worth keeping for the next value
)

// Table decodes the row events that follow one table map. It serves one goroutine.
type Table struct {
	name        schema.TableName
	columns     []column
	jsonColumns int
	rowEnd      int // the column that closes a versioned row's period, or -1

	before, after image
	shapes        map[string]*schema.Shape // by the bitmap of the columns that they hold
}

// NewTable reads the body of a table map event, and keeps no pointer into it.
//
// live is the table as MariaDB describes it now, which tells UUID and INET from
// BINARY and shows which columns are hidden; it is nil on MySQL. before and after
// say which columns each image should hold, besides the primary key.
func NewTable(tableMap []byte, mariaDB bool, live *schema.Table, before, after func(column string) bool) (*Table, error) {
	name, described, err := parseTableMap(tableMap, mariaDB)
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", name, err)
	}
	t := &Table{name: name, columns: make([]column, len(described)), rowEnd: -1, shapes: map[string]*schema.Shape{}}
	for i := range described {
		m := &described[i]
		if live != nil && live.RowEnd != "" && strings.EqualFold(m.name, live.RowEnd) {
			t.rowEnd, m.primary = i, false // it is in the key only to tell a row from its history
		}
		if t.columns[i], err = newColumn(m, liveColumn(live, m.name)); err != nil {
			return nil, fmt.Errorf("table %s: %w", name, err)
		}
		if t.columns[i].field.Type == schema.JSON {
			t.jsonColumns++
		}
		if mariaDB && isHidden(m, live) {
			continue
		}
		if m.primary || before(m.name) {
			t.before.wanted = append(t.before.wanted, i)
		}
		if m.primary || after(m.name) {
			t.after.wanted = append(t.after.wanted, i)
		}
	}
	for _, im := range []*image{&t.before, &t.after} {
		im.shape, im.cells = t.shapeOf(im.wanted), make([]cell, len(t.columns))
	}
	return t, nil
}

// shapeOf returns the one shape that holds the given columns.
func (t *Table) shapeOf(held []int) *schema.Shape {
	var buffer [maxColumns / 8]byte
	key := buffer[:(len(t.columns)+7)/8]
	for _, i := range held {
		key[i/8] |= 1 << (i % 8)
	}
	if shape, ok := t.shapes[string(key)]; ok {
		return shape
	}
	fields := make([]schema.Field, len(held))
	for n, i := range held {
		fields[n] = t.columns[i].field
	}
	if len(t.shapes) >= maxShapes {
		clear(t.shapes)
	}
	shape := schema.NewShape(t.name, fields)
	t.shapes[string(key)] = shape
	return shape
}

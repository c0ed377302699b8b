package write

import (
	"context"
	"database/sql"
	"errors"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
)

// maxLookup is the most rows that one statement looks up.
const maxLookup = 512

func (t *table) selection(columns []int, more ...schema.Column) *schema.Selection {
	selected := make([]schema.Column, len(columns))
	for n, i := range columns {
		selected[n] = t.Columns[i]
	}
	return schema.NewSelection(t.Name, append(selected, more...), nil)
}

// identity tells the rows of a table apart exactly, where a collation would not.
func identity(where []Cell) string {
	if len(where) == 1 {
		return where[0].Text
	}
	var joined []byte
	for _, cell := range where {
		joined = schema.AppendString(joined, []byte(cell.Text))
	}
	return string(joined)
}

// lookup finds rows of a table by the same columns.
type lookup struct {
	table   *table
	key     []int
	columns []int // to select; the key's are among them
	arena   *schema.Arena
	found   map[string]Row // by identity
}

func (t *table) lookup(arena *schema.Arena, where []Cell, columns []int) *lookup {
	l := &lookup{table: t, columns: slices.Clone(columns), arena: arena, found: map[string]Row{}}
	for _, cell := range where {
		i := t.position(cell.Column)
		if l.key = append(l.key, i); !slices.Contains(l.columns, i) {
			l.columns = append(l.columns, i)
		}
	}
	return l
}

// condition pads its arguments with NULLs, so that a few prepared statements serve all.
func (l *lookup) condition(wheres [][]Cell) (condition string, args []any, err error) {
	size := 1 << bits.Len(uint(len(wheres)-1))
	for _, where := range wheres {
		if args, err = l.table.appendArguments(args, where...); err != nil {
			return "", nil, err
		}
	}
	return l.table.matching(l.key, size), append(args, make([]any, size*len(l.key)-len(args))...), nil
}

func (t *table) matching(key []int, rows int) string {
	columns := make([]*schema.Column, len(key))
	for n, i := range key {
		columns[n] = &t.Columns[i]
	}
	return source.Matching(columns, rows)
}

func (l *lookup) scan(selection *schema.Selection, rows *sql.Rows) (schema.Row, error) {
	selected, err := selection.Scan(l.arena, rows)
	if err != nil {
		return selected, errors.New(l.table.Name.String() + " was altered while it was being read")
	}
	row, where := l.table.rowOf(selected, l.columns), make([]Cell, len(l.key))
	for n, i := range l.key {
		if where[n].Text = row.slots[i].text; row.slots[i].state == null {
			return selected, nil
		}
	}
	l.found[identity(where)] = row
	return selected, nil
}

func (l *lookup) row(where []Cell) Row {
	if row, ok := l.found[identity(where)]; ok {
		return row
	}
	return Row{absent: true}
}

// lock reads rows, and keeps others from changing them.
func (l *lookup) lock(ctx context.Context, tx *sql.Tx, wheres [][]Cell) error {
	selection := l.table.selection(l.columns)
	for chunk := range slices.Chunk(wheres, maxLookup) {
		condition, args, err := l.condition(chunk)
		if err != nil {
			return err
		}
		query := "SELECT " + selection.SQL() + " FROM " + l.table.Name.SQL() + " WHERE " + condition + " FOR UPDATE"
		err = source.EachRow(ctx, tx, query, args, func(rows *sql.Rows) error {
			_, err := l.scan(selection, rows)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Loaded is a row, and how many of a buffer's writes MySQL had taken when it was read.
type Loaded struct {
	Row      Row
	Sequence uint64
}

var sequenceColumn = schema.Column{Name: "cachesync sequence", Type: schema.Integer}

// Load reads rows and a buffer's sequence number in one statement, and so in one snapshot.
// If a flush could come between the two, its increments would count twice or not at all.
func (t *Target) Load(ctx context.Context, src *source.Source, arena *schema.Arena, name, buffer string, keys []string) ([]Loaded, error) {
	loaded := make([]Loaded, len(keys))
	var wheres [][]Cell
	var places []int
	for i, key := range keys {
		loaded[i].Row.absent = true
		if where, ok := t.where(key); ok {
			wheres, places = append(wheres, where), append(places, i)
		}
	}
	for chunk := range slices.Chunk(wheres, maxLookup) {
		l := t.table.lookup(arena, chunk[0], t.used)
		condition, args, err := l.condition(chunk)
		if err != nil {
			return nil, err
		}
		selection := t.table.selection(l.columns, sequenceColumn)
		query := strings.Join([]string{"SELECT", selection.SQL(), "FROM (SELECT sequence AS", schema.Quote(sequenceColumn.Name),
			"FROM", source.Buffers.SQL(), "WHERE name = ? AND buffer = ?) AS `cachesync buffer` LEFT JOIN", t.table.Name.SQL(), "ON", condition}, " ")
		var sequence []byte
		err = src.Query(ctx, query, append([]any{name, buffer}, args...), func(rows *sql.Rows) error {
			selected, err := l.scan(selection, rows)
			if err == nil {
				sequence = selected.Value(len(l.columns))
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		number, err := strconv.ParseUint(string(sequence), 10, 64)
		if err != nil {
			return nil, errors.New(source.Buffers.String() + " has lost this buffer's row")
		}
		for _, where := range chunk {
			loaded[places[0]], places = Loaded{l.row(where), number}, places[1:]
		}
	}
	return loaded, nil
}

package write

import (
	"math"
	"slices"
	"strconv"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/schema"
)

type state byte

const (
	unknown state = iota
	known
	null
	awaited // MySQL will work it out when it inserts the row
)

type slot struct {
	text  string
	state state
}

// jsonNull is a JSON column that holds the value null.
var jsonNull = slot{"null", known}

// leaves reports whether writing s leaves a column as it is. An object shows a JSON column's
// null as it does NULL, so writing the object back must not turn the one into the other.
func (s slot) leaves(current slot, column *schema.Column) bool {
	return s == current || column.Type == schema.JSON && s.state == null && current == jsonNull
}

func slotOf(cell Cell) slot {
	if cell.Null {
		return slot{state: null}
	}
	return slot{cell.Text, known}
}

// Row is what is known of the row behind a key. The zero Row knows nothing.
type Row struct {
	absent bool
	slots  []slot // one for each of the table's columns, if the row is known to exist
}

// Size is about how many bytes the row takes.
func (r Row) Size() int {
	size := 24 * len(r.slots)
	for _, s := range r.slots {
		size += len(s.text)
	}
	return size
}

func (r Row) at(i int) slot {
	if r.slots == nil {
		return slot{}
	}
	return r.slots[i]
}

// Apply lays a change over a row. It passes over one that MySQL is sure to refuse.
func (t *Target) Apply(r *Row, change *Change) {
	if change.Table != t.table.Name || slices.ContainsFunc(change.Cells, func(c Cell) bool { return t.table.position(c.Column) < 0 }) {
		return
	}
	switch {
	case change.Kind == Delete:
		*r = Row{absent: true}
		return
	case change.Kind == Put && r.slots == nil:
		r.slots = make([]slot, len(t.table.Columns))
		if r.absent {
			copy(r.slots, t.table.defaults)
		}
		r.absent = false
		t.setCells(r, change.Where)
	case r.slots == nil:
		return
	}
	if change.Kind != Add {
		t.setCells(r, change.Cells)
	} else if s := &r.slots[t.table.position(change.Cells[0].Column)]; s.state == known {
		if sum, ok := addTexts(s.text, change.Cells[0].Text); ok {
			s.text = strconv.FormatInt(sum, 10)
		}
	}
}

func (t *Target) setCells(r *Row, cells []Cell) {
	for _, cell := range cells {
		if i := t.table.position(cell.Column); i >= 0 && !slotOf(cell).leaves(r.slots[i], &t.table.Columns[i]) {
			r.slots[i] = slotOf(cell)
		}
	}
}

// addTexts reports false unless both numbers and their sum fit 64 bits, as Redis demands.
func addTexts(a, b string) (int64, bool) {
	x, errX := strconv.ParseInt(a, 10, 64)
	y, errY := strconv.ParseInt(b, 10, 64)
	return x + y, errX == nil && errY == nil && (y >= 0 && x <= math.MaxInt64-y || y < 0 && x >= math.MinInt64-y)
}

// Value renders a row, with JSON in any format. It is whole unless it leaves out columns that
// MySQL has yet to fill in. It returns ErrUnknownRow if too little is known.
func (t *Target) Value(arena *schema.Arena, r Row) (value schema.Value, whole bool, err error) {
	if r.absent {
		return schema.Value{}, true, nil
	}
	if slices.ContainsFunc(t.cached, func(i int) bool { return r.at(i).state == unknown }) {
		return schema.Value{}, false, ErrUnknownRow
	}
	fields := make([]int, 0, len(t.cached))
	w := arena.Begin(t.shape)
	for field, i := range t.cached {
		w.Next()
		switch s, kind := r.slots[i], t.table.Columns[i].Type; {
		case s.state != known:
			w.Bytes = append(w.Bytes, "null"...)
		case kind == schema.Integer || kind == schema.Float:
			w.Bytes = append(w.Bytes, s.text...)
		case kind == schema.JSON:
			w.Bytes = append(w.Bytes, s.text...)
			w.EndDocument()
		default:
			w.Bytes = schema.AppendString(w.Bytes, []byte(s.text))
		}
		if r.slots[i].state != awaited {
			fields = append(fields, field)
		}
	}
	row := w.Finish()
	value.JSON = row.Object(arena, fields)
	if t.Cache.Format == config.Hash {
		value.Items = row.Pairs(arena, fields)
	}
	return value, len(fields) == len(t.cached), nil
}

// RowOf returns what a value in Redis tells of its row, which is nothing if it is of another shape.
func (t *Target) RowOf(arena *schema.Arena, value schema.Value) (r Row, ok bool) {
	if value.Items == nil {
		row, ok := t.shape.Parse(arena, value.JSON)
		if ok {
			r = t.table.rowOf(row, t.cached)
		}
		return r, ok
	}
	r.slots = make([]slot, len(t.table.Columns))
	for _, i := range t.cached {
		r.slots[i].state = null
	}
	for pair := range slices.Chunk(value.Items, 2) {
		t.setCells(&r, []Cell{{Column: string(pair[0]), Text: string(pair[1])}})
	}
	return r, true
}

// rowOf copies a row whose first fields are the given columns.
func (t *table) rowOf(row schema.Row, columns []int) Row {
	r := Row{slots: make([]slot, len(t.Columns))}
	for field, i := range columns {
		r.slots[i].state = null
		if !row.IsNull(field) || row.Shape.Fields[field].Type == schema.JSONNull {
			r.slots[i] = slot{string(row.Text(field)), known}
		}
	}
	return r
}

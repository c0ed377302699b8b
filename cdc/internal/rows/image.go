package rows

import "github.com/cachesync/cachesync/schema"

type cellState byte

const (
	cellMissing cellState = iota // the image does not carry the column
	cellDiff                     // it carries only the changes to a JSON value
	cellNull
	cellValue
)

// cell is where one value lies in the event's rows. It holds no pointer, so that
// a Table does not keep its last event alive.
type cell struct {
	start, end uint32
	state      cellState
}

// image is one side of a change: what is wanted of it, and the row being decoded.
type image struct {
	wanted []int // columns, in table order
	shape  *schema.Shape

	carried bitmap // the columns that the present event has on this side
	count   int    // how many they are
	cells   []cell
	held    []int // scratch: the wanted columns that a partial row has
}

// begin reads which columns an event carries.
func (im *image) begin(r *reader) {
	im.carried, im.count = append(im.carried[:0], r.bitmap(len(im.cells))...), 0
	for i := range im.cells {
		if im.carried.has(i) {
			im.count++
		}
	}
}

// locate finds the cells of the image that r is at. r reads the tail of rows.
func (t *Table) locate(im *image, r *reader, rows []byte) {
	nulls := r.bitmap(im.count)
	nth := 0
	for i := range im.cells {
		if !im.carried.has(i) {
			im.cells[i].state = cellMissing
			continue
		}
		if nth++; nulls.has(nth - 1) {
			im.cells[i].state = cellNull
			continue
		}
		c := &t.columns[i]
		size := c.size
		if c.prefix > 0 {
			size = r.fixed(c.prefix)
		}
		start := uint32(len(rows) - len(r.data))
		r.take(size)
		im.cells[i] = cell{start: start, end: start + uint32(size), state: cellValue}
	}
}

// render returns the image's row, and whether it has every wanted column. It
// returns no row for the history of a versioned table.
func (t *Table) render(arena *schema.Arena, im *image, rows []byte) (row schema.Row, whole bool) {
	if t.rowEnd >= 0 {
		if end := im.cells[t.rowEnd]; end.state == cellValue && !isOpenEnded(rows[end.start:end.end]) {
			return schema.Row{}, true
		}
	}
	if row, ok := t.renderColumns(arena, im.shape, im.wanted, im.cells, rows); ok {
		return row, true
	}
	im.held = im.held[:0]
	for _, i := range im.wanted {
		if _, ok := t.columns[i].appendCell(arena.Room(), im.cells[i], rows); ok {
			im.held = append(im.held, i)
		}
	}
	row, _ = t.renderColumns(arena, t.shapeOf(im.held), im.held, im.cells, rows)
	return row, false
}

func (t *Table) renderColumns(arena *schema.Arena, shape *schema.Shape, columns []int, cells []cell, rows []byte) (schema.Row, bool) {
	w := arena.Begin(shape)
	for _, i := range columns {
		w.Next()
		var ok bool
		if w.Bytes, ok = t.columns[i].appendCell(w.Bytes, cells[i], rows); !ok {
			return schema.Row{}, false
		}
	}
	return w.Finish(), true
}

func (c *column) appendCell(dst []byte, at cell, rows []byte) ([]byte, bool) {
	if at.state == cellValue {
		return c.render(dst, rows[at.start:at.end])
	}
	return append(dst, "null"...), at.state == cellNull
}

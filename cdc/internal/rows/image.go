package rows

import (
	"bytes"

	"github.com/cachesync/cachesync/schema"
)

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

func (c cell) equals(other cell, rows []byte) bool {
	return c.state == cellValue && other.state == cellValue && bytes.Equal(rows[c.start:c.end], rows[other.start:other.end])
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
	first := uint64(len(rows) - len(r.data))
	at, nth := first, 0
	cells, full := im.cells, im.count == len(im.cells)
	for i := range cells {
		if !full && !im.carried.has(i) {
			cells[i].state = cellMissing
			continue
		}
		if nth++; nulls.has(nth - 1) {
			cells[i].state = cellNull
			continue
		}
		c := &t.columns[i]
		size := c.size
		if c.prefix > 0 {
			if at += c.prefix; at > uint64(len(rows)) {
				break
			}
			size = littleEndian(rows[at-c.prefix : at])
		}
		cells[i] = cell{start: uint32(at), end: uint32(at + size), state: cellValue}
		at += size
	}
	r.take(at - first) // fails if any cell lies past the end
}

// render sets row, and reports whether it has every wanted column. It leaves row
// alone for the history of a versioned table. old is the before image, once rendered.
func (t *Table) render(row, old *schema.Row, arena *schema.Arena, im *image, rows []byte) (whole bool) {
	if t.rowEnd >= 0 {
		if end := im.cells[t.rowEnd]; end.state == cellValue && !isOpenEnded(rows[end.start:end.end]) {
			return true
		}
	}
	if t.renderColumns(row, old, arena, im.shape, im.wanted, im.cells, rows) {
		return true
	}
	im.held = im.held[:0]
	for _, i := range im.wanted {
		if _, ok := t.columns[i].appendCell(arena.Room(), im.cells[i], rows); ok {
			im.held = append(im.held, i)
		}
	}
	t.renderColumns(row, old, arena, t.shapeOf(im.held), im.held, im.cells, rows)
	return false
}

func (t *Table) renderColumns(row, old *schema.Row, arena *schema.Arena, shape *schema.Shape, columns []int, cells []cell, rows []byte) bool {
	w := arena.Begin(shape)
	for field, i := range columns {
		w.Next()
		if old.Shape == shape && cells[i].equals(t.before.cells[i], rows) { // an update leaves most values alone
			w.Bytes = append(w.Bytes, old.Value(field)...)
			continue
		}
		var ok bool
		if w.Bytes, ok = t.columns[i].appendCell(w.Bytes, cells[i], rows); !ok {
			return false
		}
		if t.columns[i].field.Type == schema.JSON && cells[i].state == cellValue {
			w.EndDocument()
		}
	}
	*row = w.Finish()
	return true
}

func (c *column) appendCell(dst []byte, at cell, rows []byte) ([]byte, bool) {
	if at.state == cellValue {
		return c.render(dst, rows[at.start:at.end])
	}
	return append(dst, "null"...), at.state == cellNull
}

package write

import (
	"fmt"
	"slices"

	"github.com/go-faster/jx"

	"github.com/cachesync/cachesync/schema"
)

// column finds a column that the cache may speak of.
func (t *Target) column(name string) (int, error) {
	i := t.table.position(name)
	if !slices.Contains(t.used, i) {
		return 0, invalid("cache %s has no column %.64q", t.Cache.Name, name)
	}
	return i, nil
}

func (t *Target) notWritable(i int) error {
	switch column := &t.table.Columns[i]; {
	case slices.Contains(t.key, i):
		return invalid("column %s is part of the key, so it must agree with the key", column.Name)
	case column.Generated:
		return invalid("column %s is generated, so it cannot be written", column.Name)
	default:
		return invalid("column %s is not writable: list it under `writable` on cache %s", column.Name, t.Cache.Name)
	}
}

func (t *Target) checkPairs(change *Change, pairs []string, r Row) (added int64, err error) {
	for pair := range slices.Chunk(pairs, 2) {
		i, err := t.column(pair[0])
		if err == nil {
			err = t.checkCell(change, i, slot{pair[1], known}, r)
		}
		if err != nil {
			return 0, err
		}
	}
	for _, cell := range change.Cells {
		if r.slots[t.table.position(cell.Column)].state == null {
			added++
		}
	}
	return added, nil
}

func (t *Target) checkObject(change *Change, object string, r Row) (err error) {
	text := []byte(object)
	if jx.DecodeBytes(text).Next() != jx.Object || !jx.Valid(text) {
		return invalid("the value must be a JSON object of columns")
	}
	_ = jx.DecodeBytes(text).ObjBytes(func(d *jx.Decoder, name []byte) error { // only the callback can fail
		var i int
		var value slot
		if i, err = t.column(string(name)); err == nil {
			value, err = decodeSlot(d, &t.table.Columns[i])
		}
		if err == nil {
			err = t.checkCell(change, i, value, r)
		}
		return err
	})
	return err
}

// decodeSlot takes a string for any column, since some clients cannot write a large number.
func decodeSlot(d *jx.Decoder, column *schema.Column) (slot, error) {
	switch next := d.Next(); {
	case next == jx.Null && (column.Nullable || column.Type != schema.JSON):
		return slot{state: null}, d.Null()
	case column.Type == schema.JSON || next == jx.Number && isNumeric(column):
		raw, err := d.Raw()
		return slot{string(raw), known}, err
	case next == jx.String:
		text, err := d.Str()
		return slot{text, known}, err
	case next == jx.Bool && column.Type == schema.Integer:
		yes, err := d.Bool()
		return slot{map[bool]string{false: "0", true: "1"}[yes], known}, err
	default:
		return slot{}, invalid("column %s, of type %s, does not take a JSON %s", column.Name, column.DataType, next)
	}
}

// checkCell adds a value to a change. A value that could not be written is let through, and
// left out, if the row has it already: whatever was read can be written back.
func (t *Target) checkCell(change *Change, i int, value slot, r Row) error {
	column, current := &t.table.Columns[i], r.at(i)
	stored, objection := t.stored(i, value)
	if objection == nil && !t.writable[i] {
		objection = t.notWritable(i)
	}
	switch {
	case slices.Contains(t.key, i):
		if slices.Contains(change.Where, Cell{Column: column.Name, Text: stored.text, Null: stored.state == null}) {
			return nil
		}
	case objection == nil:
		change.Cells = append(slices.DeleteFunc(change.Cells, func(c Cell) bool { return c.Column == column.Name }),
			Cell{Column: column.Name, Text: stored.text, Null: stored.state == null})
		return nil
	case stored.leaves(current, column) || current.leaves(stored, column): // a row from an object has NULL for null
		change.Kind = Update // without the value, the row could not be inserted as it was given
		return nil
	case !r.absent && current.state == unknown:
		return unlessUnchanged{objection}
	}
	return objection
}

// unlessUnchanged is an objection that may fall away once the row is known.
type unlessUnchanged struct{ error }

func (u unlessUnchanged) Unwrap() []error { return []error{u.error, ErrUnknownRow} }

// stored returns a value as MySQL would store it, or as it was given and why MySQL would not.
func (t *Target) stored(i int, value slot) (slot, error) {
	column := &t.table.Columns[i]
	if value.state == null {
		if !column.Nullable {
			return value, invalid("column %s cannot be NULL", column.Name)
		}
		return value, nil
	}
	text, err := column.Stored(value.text)
	if err != nil {
		return value, invalid("%v", err)
	}
	return slot{text, known}, t.checkFloor(i, text)
}

func (t *table) checkSize(change *Change) error {
	size := 0
	for _, cell := range change.Cells {
		size += len(cell.Text)
	}
	if size > t.maxBytes {
		return refusal{fmt.Errorf("a write may hold %d bytes at most: raise MySQL's max_allowed_packet", t.maxBytes)}
	}
	return nil
}

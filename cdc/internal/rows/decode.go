package rows

import (
	"errors"
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/cachesync/cachesync/schema"
)

var errBadRows = errors.New("it does not match its table map")

// Pair is the change of one row.
type Pair struct {
	Before, After schema.Row // a zero Row where there is no image
	Partial       bool       // a wanted column is absent from one of them
}

// format is what an event's type says about its body.
type format struct {
	before, after bool // the images of each row
	extra         bool // the header ends in a field of varying length
	compressed    bool
	diffs         bool // JSON values in the after image may be diffs
}

func formatOf(kind replication.EventType) (format, bool) {
	switch kind {
	case replication.WRITE_ROWS_EVENTv1:
		return format{after: true}, true
	case replication.UPDATE_ROWS_EVENTv1:
		return format{before: true, after: true}, true
	case replication.DELETE_ROWS_EVENTv1:
		return format{before: true}, true
	case replication.WRITE_ROWS_EVENTv2:
		return format{after: true, extra: true}, true
	case replication.UPDATE_ROWS_EVENTv2:
		return format{before: true, after: true, extra: true}, true
	case replication.DELETE_ROWS_EVENTv2:
		return format{before: true, extra: true}, true
	case replication.PARTIAL_UPDATE_ROWS_EVENT:
		return format{before: true, after: true, extra: true, diffs: true}, true
	case replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1:
		return format{after: true, compressed: true}, true
	case replication.MARIADB_UPDATE_ROWS_COMPRESSED_EVENT_V1:
		return format{before: true, after: true, compressed: true}, true
	case replication.MARIADB_DELETE_ROWS_COMPRESSED_EVENT_V1:
		return format{before: true, compressed: true}, true
	default:
		return format{}, false
	}
}

// Decode appends the changes in a row event to dst. body is the event without its
// 19-byte header and its checksum; the rows do not point into it. On an error
// dst is returned as it was.
//
// A column that an update's after image lacks is taken from its before image.
// The history of a versioned table is left out, so closing a row is a delete.
func (t *Table) Decode(arena *schema.Arena, kind replication.EventType, body []byte, dst []Pair) ([]Pair, error) {
	f, ok := formatOf(kind)
	if !ok {
		return dst, fmt.Errorf("table %s: %s is not a known kind of row event", t.name, kind)
	}
	rows, err := t.readHeader(f, body)
	if err == nil {
		dst, err = t.readRows(arena, f, rows, dst)
	}
	if err != nil {
		return dst, fmt.Errorf("table %s: cannot decode %s: %w", t.name, kind, err)
	}
	return dst, nil
}

// readHeader prepares the images, and returns the bytes of the rows.
func (t *Table) readHeader(f format, body []byte) ([]byte, error) {
	r := reader{data: body}
	r.take(8) // table id and flags
	if f.extra {
		r.take(r.fixed(2) - 2) // the length counts itself
	}
	columns := r.packed()
	if f.before {
		t.before.begin(&r)
	}
	if f.after {
		t.after.begin(&r)
	}
	switch {
	case r.failed || columns != uint64(len(t.columns)):
		return nil, errBadRows
	case f.compressed:
		return mysql.DecompressMariadbData(r.data)
	}
	return r.data, nil
}

// readRows reads at least one row: an insert of nothing but defaults, with a
// minimal image, takes no bytes.
func (t *Table) readRows(arena *schema.Arena, f format, rows []byte, dst []Pair) ([]Pair, error) {
	given := len(dst)
	for r := (reader{data: rows}); ; {
		left := len(r.data)
		t.locateRow(f, &r, rows)
		if r.failed || left > 0 && len(r.data) == left {
			return dst[:given], errBadRows
		}
		dst = append(dst, Pair{})
		pair := &dst[len(dst)-1] // filled in place: copying one costs as much as a column
		beforeWhole := !f.before || t.render(&pair.Before, &schema.Row{}, arena, &t.before, rows)
		afterWhole := !f.after || t.render(&pair.After, &pair.Before, arena, &t.after, rows)
		pair.Partial = !beforeWhole || !afterWhole
		if pair.Before.Shape == nil && pair.After.Shape == nil {
			dst = dst[:len(dst)-1]
		}
		if !r.more() {
			return dst, nil
		}
	}
}

func (t *Table) locateRow(f format, r *reader, rows []byte) {
	if f.before {
		t.locate(&t.before, r, rows)
	}
	if !f.after {
		return
	}
	var diffs bitmap
	if f.diffs && r.packed()&uint64(replication.EnumBinlogRowValueOptionsPartialJsonUpdates) != 0 {
		diffs = r.bitmap(t.jsonColumns)
	}
	t.locate(&t.after, r, rows)
	if diffs != nil {
		t.markDiffs(diffs)
	}
	if f.before && (diffs != nil || t.after.count < len(t.columns)) {
		t.inherit()
	}
}

// markDiffs takes a bit for every JSON column, whether the image carries it or not.
func (t *Table) markDiffs(diffs bitmap) {
	nth := 0
	for i := range t.columns {
		if t.columns[i].field.Type != schema.JSON {
			continue
		}
		if at := &t.after.cells[i]; diffs.has(nth) && at.state == cellValue {
			at.state = cellDiff
			if at.start == at.end { // how the server logs a value that it did not touch
				at.state = cellMissing
			}
		}
		nth++
	}
}

// inherit fills the gaps in an update's after image: what it leaves out has not
// changed, except that MariaDB leaves out virtual columns that have.
func (t *Table) inherit() {
	for i, at := range t.after.cells {
		if at.state == cellMissing && !t.columns[i].generated {
			t.after.cells[i] = t.before.cells[i]
		}
	}
}

package source

import (
	"fmt"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/schema"
)

// A result is stored and read whole, in one step, during which Redis serves nobody else.
const (
	maxResultRows  = 100_000
	maxResultBytes = 16 << 20
)

// resultError says that a query ran, and that what it returned cannot be a value.
type resultError string

func (e resultError) Error() string { return string(e) }

var errTooLarge = resultError(fmt.Sprintf("it returns more than %d rows or %d MiB: narrow it, or give it a LIMIT", maxResultRows, maxResultBytes>>20))

// result gathers a query's rows in a format.
type result struct {
	format      config.Format
	rows, bytes int

	array   []byte
	items   [][]byte
	members map[string]int // of a set or a zset: where each is in items
}

// add passes over a NULL member or score, which Redis cannot hold. Of a member's scores the last counts, as in ZADD.
func (r *result) add(row schema.Row, columns []schema.Column) error {
	if r.rows, r.bytes = r.rows+1, r.bytes+len(row.JSON); r.rows > maxResultRows || r.bytes > maxResultBytes {
		return errTooLarge
	}
	if err := checkScore(r.format, columns); err != nil {
		return resultError("its score is no number")
	}
	switch {
	case r.format == config.JSON:
		r.array = append(append(r.array, ','), row.JSON...)
	case row.IsNull(0), r.format == config.ZSet && row.IsNull(1):
	case r.format == config.List:
		r.items = append(r.items, row.Text(0))
	default:
		r.addMember(row)
	}
	return nil
}

func (r *result) addMember(row schema.Row) {
	member := row.Text(0)
	at, known := r.members[string(member)]
	if !known {
		if r.members == nil {
			r.members = map[string]int{}
		}
		at = len(r.items)
		r.members[string(member)], r.items = at, append(r.items, member)
	}
	if r.format == config.ZSet && known {
		r.items[at+1] = row.Text(1)
	} else if r.format == config.ZSet {
		r.items = append(r.items, row.Text(1))
	}
}

// value is zero for a collection with no members.
func (r *result) value() schema.Value {
	switch {
	case r.format == config.ZSet:
		return schema.Value{Items: schema.SortScored(r.items)}
	case r.format != config.JSON:
		return schema.Value{Items: r.items}
	case r.array == nil:
		return schema.Value{JSON: []byte("[]")}
	}
	r.array[0] = '['
	return schema.Value{JSON: append(r.array, ']')}
}

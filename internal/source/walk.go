package source

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/cachesync/cachesync/schema"
)

// Cursor is a row's place in its table's order: one text for each column of that
// order. It can be stored, but holds row values, so it must not be logged.
type Cursor []string

// Range is a part of one table. A nil Cursor leaves that end open.
type Range struct {
	Table   schema.TableName `json:"table"`
	After   Cursor           `json:"after,omitempty"`
	Through Cursor           `json:"through,omitempty"`

	// ByKey prefers the order of a unique key among the cache key's columns to that of the
	// primary key. A row then cannot change its place and keep its key.
	ByKey bool `json:"by_key,omitempty"`
}

// Chunk is the beginning of a Range.
type Chunk struct {
	Keys []string // of its rows that have one
	Rows int      // fewer than the limit only if nothing is left
	Last Cursor   // the After of what is left; nil if there is no row

	Fields [][]string // from WalkFields: the columns that each of Keys was made of
}

// Walk returns the first rows of a Range, at most limit of them, in one query under
// the load limit. where is a SQL condition that the operator wrote, or empty.
//
// Walking on from each Chunk's Last meets every row that stays in its place meanwhile
// exactly once, and costs the same at any depth. A cursor lasts as long as the table's
// primary key and its columns' types do.
func (s *Source) Walk(ctx context.Context, b *Binding, r Range, where string, limit int) (Chunk, error) {
	return s.walk(ctx, b, r, where, limit, false)
}

// WalkFields is Walk for a caller that needs the keys' fields, which an opaque key does not give back.
func (s *Source) WalkFields(ctx context.Context, b *Binding, r Range, where string, limit int) (Chunk, error) {
	return s.walk(ctx, b, r, where, limit, true)
}

func (s *Source) walk(ctx context.Context, b *Binding, r Range, where string, limit int, withFields bool) (Chunk, error) {
	at := slices.IndexFunc(b.Tables, func(t *schema.Table) bool { return t.Name == r.Table })
	if at < 0 {
		return Chunk{}, changed(r.Table.String(), "it is not among the cache's tables")
	}
	template := b.Keys.Template()
	w, err := newWalk(b.Tables[at], template.Fields(), r.ByKey)
	if err != nil {
		return Chunk{}, err
	}
	query, args, err := w.statement(r, where, limit)
	if err != nil {
		return Chunk{}, err
	}
	var (
		chunk     Chunk
		arena     schema.Arena
		last      schema.Row
		key       []byte
		selection = schema.NewSelection(r.Table, w.columns, nil)
	)
	err = s.Query(ctx, query, args, func(rows *sql.Rows) (err error) {
		if last, err = selection.Scan(&arena, rows); err != nil {
			return changed(r.Table.String(), "a column has another type")
		}
		chunk.Rows++
		var keyed bool
		if key, keyed = template.Append(key[:0], last, w.keyFields); keyed {
			chunk.Keys = append(chunk.Keys, string(key))
			if withFields {
				chunk.Fields = append(chunk.Fields, fieldTexts(last, w.keyFields))
			}
		}
		return nil
	})
	switch {
	case where != "" && serverCode(err) != 0:
		return Chunk{}, fmt.Errorf("select from %s where %s: %w", r.Table, where, err)
	case err != nil:
		return Chunk{}, b.explain(err)
	case last.Exists():
		for _, step := range w.order {
			chunk.Last = append(chunk.Last, string(last.Text(step.field)))
		}
	}
	return chunk, nil
}

// EstimateRows returns the server's guess at the rows in a Binding's tables. It can be far off either way.
func (s *Source) EstimateRows(ctx context.Context, b *Binding) (uint64, error) {
	return s.EstimateRowsWhere(ctx, b, "")
}

// EstimateRowsWhere is EstimateRows for the rows that meet a condition. It is too high where no index serves that.
func (s *Source) EstimateRowsWhere(ctx context.Context, b *Binding, where string) (uint64, error) {
	if where != "" {
		where = " WHERE (" + where + "\n)"
	}
	var total uint64
	for _, table := range b.Tables {
		// The optimizer's figure is current, which information_schema's is not.
		err := eachRow(ctx, s.control, "EXPLAIN /*!80032 FORMAT=TRADITIONAL */ SELECT 1 FROM "+table.Name.SQL()+where, nil, func(rows *sql.Rows) error {
			names, err := rows.Columns()
			if err != nil {
				return err
			}
			var count sql.Null[uint64]
			targets := slices.Repeat([]any{new(sql.RawBytes)}, len(names))
			if i := slices.Index(names, "rows"); i >= 0 {
				targets[i] = &count
			}
			err = rows.Scan(targets...)
			total += count.V
			return err
		})
		if err != nil {
			return 0, b.explain(err)
		}
	}
	return total, nil
}

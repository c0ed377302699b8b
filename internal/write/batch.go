package write

import (
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
)

// refusal says that a change cannot be made as the table now is, whoever found that out.
type refusal struct{ error }

func isRefusal(err error) bool { return errors.As(err, &refusal{}) || source.IsRefusal(err) }

// Batch is changes that one transaction makes.
type Batch struct {
	// Refused holds the reason for each change that Make left out, by its index. A reason may quote a value.
	Refused map[int]string

	changes []*Change
	tables  map[schema.TableName]*table
	missing map[schema.TableName]error
	arena   schema.Arena
}

// Prepare looks the changes' tables up. Call it before the transaction begins: once that
// holds a table, an ALTER that waits for it would keep the lookup waiting too.
func (c *Catalog) Prepare(ctx context.Context, changes []*Change) (*Batch, error) {
	b := &Batch{Refused: map[int]string{}, changes: changes, tables: map[schema.TableName]*table{}, missing: map[schema.TableName]error{}}
	for _, change := range changes {
		if _, seen := b.tables[change.Table]; !seen {
			t, err := c.table(ctx, change.Table)
			if err != nil && !errors.As(err, &refusal{}) {
				return nil, err
			}
			b.tables[change.Table], b.missing[change.Table] = t, err
		}
	}
	return b, nil
}

// Make makes the changes as if one by one, but for those that are refused. After an error, roll back.
func (b *Batch) Make(ctx context.Context, tx *sql.Tx) error {
	return b.halve(ctx, tx, 0, len(b.changes))
}

// halve tries changes merged. If that is refused it tries each half in turn, so a change is
// only ever refused alone, and after all those before it.
func (b *Batch) halve(ctx context.Context, tx *sql.Tx, from, to int) error {
	if _, err := tx.ExecContext(ctx, "SAVEPOINT attempt"); err != nil {
		return err
	}
	reason := b.merged(ctx, tx, b.changes[from:to])
	if !isRefusal(reason) {
		return reason
	}
	// This fails if the error ended the whole transaction.
	if _, err := tx.ExecContext(ctx, "ROLLBACK TO SAVEPOINT attempt"); err != nil {
		return err
	}
	if to-from == 1 {
		b.Refused[from] = reason.Error()
		return nil
	}
	if err := b.halve(ctx, tx, from, (from+to)/2); err != nil {
		return err
	}
	return b.halve(ctx, tx, (from+to)/2, to)
}

func (b *Batch) merged(ctx context.Context, tx *sql.Tx, changes []*Change) error {
	for len(changes) > 0 {
		p := planner{last: map[rowID]*operation{}, rows: map[rowID]Row{}}
		n, err := b.lock(ctx, tx, changes, p.rows)
		for i := 0; i < n && err == nil; i++ {
			err = p.add(b.tables[changes[i].Table], changes[i])
		}
		if err == nil {
			err = execute(ctx, tx, p.finish())
		}
		if err != nil {
			return err
		}
		changes = changes[n:]
	}
	return nil
}

// lock reads the rows of the first n changes, with the columns that planning compares. It stops
// where a table is keyed by other columns than before, since two keys could then name one row.
func (b *Batch) lock(ctx context.Context, tx *sql.Tx, changes []*Change, rows map[rowID]Row) (n int, err error) {
	type wanted struct {
		table   *table
		wheres  [][]Cell
		columns []int
	}
	var all []*wanted
	for ; n < len(changes); n++ {
		change, t := changes[n], b.tables[changes[n].Table]
		if t == nil {
			return 0, b.missing[change.Table]
		}
		if err := t.checkSize(change); err != nil {
			return 0, err
		}
		at := slices.IndexFunc(all, func(w *wanted) bool { return w.table == t })
		if at < 0 {
			if _, err := t.appendArguments(nil, change.Where...); err != nil {
				return 0, err
			}
			at, all = len(all), append(all, &wanted{table: t})
		} else if !slices.EqualFunc(all[at].wheres[0], change.Where, func(a, b Cell) bool { return a.Column == b.Column }) {
			break
		}
		w, id := all[at], rowID{t, identity(change.Where)}
		if _, seen := rows[id]; !seen {
			rows[id], w.wheres = Row{}, append(w.wheres, change.Where)
		}
		for _, cell := range change.Cells {
			if i := t.position(cell.Column); i >= 0 && (t.watched[i] || t.Columns[i].Type == schema.JSON) && !slices.Contains(w.columns, i) {
				w.columns = append(w.columns, i)
			}
		}
	}
	for _, w := range all {
		l := w.table.lookup(&b.arena, w.wheres[0], w.columns)
		if err := l.lock(ctx, tx, w.wheres); err != nil {
			return 0, err
		}
		for _, where := range w.wheres {
			rows[rowID{w.table, identity(where)}] = l.row(where)
		}
	}
	return n, nil
}

package write

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/cachesync/cachesync/schema"
)

// operation is what one statement does to one row: an insert (Put), an Update or a Delete.
type operation struct {
	kind        Kind
	row         rowID
	where       []Cell
	assignments []assignment // by rising column
}

type rowID struct {
	table    *table
	identity string
}

type assignment struct {
	Cell
	position int
	add      bool
}

// compare is 0 for operations that can share a statement.
func (o *operation) compare(other *operation) int {
	if order := cmp.Or(cmp.Compare(o.row.table.Name.DB, other.row.table.Name.DB),
		cmp.Compare(o.row.table.Name.Name, other.row.table.Name.Name), cmp.Compare(o.kind, other.kind)); order != 0 {
		return order
	}
	return slices.CompareFunc(o.assignments, other.assignments, func(a, b assignment) int {
		if a.position == b.position && a.add != b.add {
			return map[bool]int{false: -1, true: 1}[a.add]
		}
		return a.position - b.position
	})
}

// merge folds a later assignment in, unless it is an increment that cannot be.
func (o *operation) merge(a assignment) bool {
	at, found := slices.BinarySearchFunc(o.assignments, a.position, func(x assignment, position int) int { return x.position - position })
	switch {
	case !found && a.add && o.kind == Put:
		return false
	case !found:
		o.assignments = slices.Insert(o.assignments, at, a)
	case !a.add:
		o.assignments[at] = a
	default:
		sum, ok := addTexts(o.assignments[at].Text, a.Text)
		if !ok {
			return false
		}
		o.assignments[at].Text = strconv.FormatInt(sum, 10)
	}
	return true
}

// planner turns changes into fewer operations with the same outcome. It does no I/O.
//
// Inserts, deletes and updates that change a watched column stay in order. Any other update is
// quiet: it joins its row's last operation, or else moves ahead to share a statement with its
// like. Nothing moves past a delete, which may cascade to any row.
type planner struct {
	rows map[rowID]Row // as the changes so far leave them

	done           []*operation
	quiet, ordered []*operation // since the last delete
	last           map[rowID]*operation
}

var errVanished = refusal{errors.New("the row no longer exists, or the column to increment is NULL")}

func (p *planner) add(t *table, change *Change) error {
	id := rowID{t, identity(change.Where)}
	row := p.rows[id]
	op := &operation{kind: Update, row: id, where: change.Where}
	switch {
	case change.Kind == Delete:
		// Without the test, the key's collation could find a row that has another key.
		if op.kind = Delete; !row.absent {
			p.done, p.rows[id] = append(p.finish(), op), Row{absent: true}
		}
		return nil
	case row.absent && change.Kind != Put:
		return errVanished
	case row.absent:
		op.kind, row = Put, Row{slots: make([]slot, len(t.Columns))}
		p.rows[id] = row
	}
	loud := op.kind == Put
	for _, cell := range change.Cells {
		i := t.position(cell.Column)
		if i < 0 {
			return noColumn(t, cell)
		}
		switch value := slotOf(cell); {
		case change.Kind == Add:
			row.slots[i] = slot{}
		case !value.leaves(row.slots[i], &t.Columns[i]):
			row.slots[i], loud = value, loud || t.watched[i]
		case t.Columns[i].Type == schema.JSON:
			continue // its text cannot tell a date from a string, nor null from NULL, so writing it back could change it
		}
		op.merge(assignment{cell, i, change.Kind == Add})
	}
	switch last := p.last[id]; {
	case !loud && last != nil && !slices.ContainsFunc(op.assignments, func(a assignment) bool { return !last.merge(a) }):
		return nil
	case !loud && last == nil:
		p.quiet = append(p.quiet, op)
	default:
		p.ordered = append(p.ordered, op)
	}
	p.last[id] = op
	return nil
}

func noColumn(t *table, cell Cell) error {
	return refusal{fmt.Errorf("table %s no longer has column %s", t.Name, cell.Column)}
}

// finish returns the operations so far, and lets nothing join them.
func (p *planner) finish() []*operation {
	slices.SortStableFunc(p.quiet, (*operation).compare)
	p.done = append(append(p.done, p.quiet...), p.ordered...)
	p.quiet, p.ordered, p.last = nil, nil, map[rowID]*operation{}
	return p.done
}

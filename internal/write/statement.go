package write

import (
	"context"
	"database/sql"
	"slices"
	"strconv"
	"strings"

	"github.com/cachesync/cachesync/schema"
)

const (
	maxUpdated        = 64 // rows, as the time to choose each one's value grows with their number
	maxStatementRows  = 512
	maxStatementBytes = 256 << 10
)

// nextStatement returns how many of the operations the first statement makes.
func nextStatement(ops []*operation) (n int) {
	limit := maxStatementRows
	if ops[0].kind == Update {
		limit = maxUpdated
	}
	rows, size := map[rowID]bool{}, 0
	for ; n < min(limit, len(ops)); n++ {
		for _, a := range ops[n].assignments {
			size += len(a.Text)
		}
		if n > 0 && (size > maxStatementBytes || rows[ops[n].row] || ops[n].compare(ops[0]) != 0) {
			break
		}
		rows[ops[n].row] = true
	}
	return n
}

// execute makes operations. It never uses ON DUPLICATE KEY UPDATE or REPLACE, which would change
// whichever row has one of the new row's unique values.
func execute(ctx context.Context, tx *sql.Tx, ops []*operation) error {
	for len(ops) > 0 {
		n := nextStatement(ops)
		s := statement{table: ops[0].row.table, ops: ops[:n]}
		ops = ops[n:]
		for _, cell := range s.ops[0].where {
			s.key = append(s.key, s.table.position(cell.Column))
		}
		switch s.ops[0].kind {
		case Put:
			s.insert()
		case Delete:
			s.write("DELETE FROM ", s.table.Name.SQL())
			s.where()
		default:
			s.update()
		}
		if s.err != nil {
			return s.err
		}
		result, err := tx.ExecContext(ctx, s.text.String(), s.args...)
		if err != nil {
			return err
		}
		if matched, _ := result.RowsAffected(); s.ops[0].kind == Update && matched != int64(n) {
			return errVanished
		}
	}
	return nil
}

// statement renders operations that are alike.
type statement struct {
	table *table
	key   []int
	ops   []*operation

	text strings.Builder
	args []any
	err  error
}

func (s *statement) write(texts ...string) {
	for _, text := range texts {
		s.text.WriteString(text)
	}
}

func (s *statement) bind(cells ...Cell) {
	if s.err == nil {
		s.args, s.err = s.table.appendArguments(s.args, cells...)
	}
}

func (t *table) appendArguments(args []any, cells ...Cell) ([]any, error) {
	for _, cell := range cells {
		i := t.position(cell.Column)
		if i < 0 {
			return nil, noColumn(t, cell)
		}
		var argument any
		if !cell.Null {
			var err error
			if argument, err = t.Columns[i].Argument([]byte(cell.Text)); err != nil {
				return nil, refusal{err}
			}
		}
		args = append(args, argument)
	}
	return args, nil
}

func (s *statement) insert() {
	positions := slices.Clone(s.key)
	for _, a := range s.ops[0].assignments {
		positions = append(positions, a.position)
	}
	placeholders := make([]string, len(positions))
	for n, i := range positions {
		placeholders[n] = s.table.Columns[i].Placeholder()
	}
	values := "(" + strings.Join(placeholders, ", ") + ")"
	s.write("INSERT INTO ", s.table.Name.SQL(), " (", s.table.selection(positions).SQL(), ") VALUES ", values, strings.Repeat(", "+values, len(s.ops)-1))
	for _, op := range s.ops {
		s.bind(op.where...)
		for _, a := range op.assignments {
			s.bind(a.Cell)
		}
	}
}

func (s *statement) update() {
	s.write("UPDATE ", s.table.Name.SQL(), " SET ")
	if len(s.ops[0].assignments) == 0 { // it still has to find its row
		name := schema.Quote(s.table.Columns[s.key[0]].Name)
		s.write(name, " = ", name)
	}
	notNull := ""
	for n, a := range s.ops[0].assignments {
		name := schema.Quote(s.table.Columns[a.position].Name)
		if n > 0 {
			s.write(", ")
		}
		s.write(name, " = ")
		if a.add {
			s.write(name, " + ")
			notNull += " AND " + name + " IS NOT NULL"
		}
		s.choose(n)
	}
	s.where()
	s.write(notNull)
}

// choose writes an expression for each row's nth assignment.
func (s *statement) choose(n int) {
	first := s.ops[0].assignments[n]
	if !slices.ContainsFunc(s.ops, func(op *operation) bool { return op.assignments[n] != first }) {
		s.value(first)
		return
	}
	isRow := s.table.matching(s.key, 1)
	s.write("CASE")
	for _, op := range s.ops {
		s.write(" WHEN ", isRow, " THEN ")
		s.bind(op.where...)
		s.value(op.assignments[n])
	}
	s.write(" END")
}

func (s *statement) value(a assignment) {
	if !a.add {
		s.write(s.table.Columns[a.position].Placeholder())
		s.bind(a.Cell)
		return
	}
	delta, _ := strconv.ParseInt(a.Text, 10, 64) // Check has read it
	s.write("?")
	s.args = append(s.args, delta)
}

func (s *statement) where() {
	s.write(" WHERE (", s.table.matching(s.key, len(s.ops)), ")")
	for _, op := range s.ops {
		s.bind(op.where...)
	}
}

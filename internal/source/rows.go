package source

import (
	"context"
	"database/sql"

	"github.com/cachesync/cachesync/schema"
)

// Query runs a query as a prepared statement, under the load limit.
func (s *Source) Query(ctx context.Context, query string, args []any, each func(*sql.Rows) error) error {
	release, err := s.Turn(ctx)
	if err != nil {
		return err
	}
	defer release()
	s.queries.Add(1)
	var count uint64
	err = eachRow(ctx, s.loads, query, args, func(rows *sql.Rows) error {
		count++
		return each(rows)
	})
	s.rows.Add(count)
	if isDenied(err) {
		logInAgain(s.loads)
	}
	return err
}

// selectRows is Query for a user's statement, whose columns are known only from its result.
// If each fails, the rest of the result, which may be of any size, is not read.
func (s *Source) selectRows(ctx context.Context, statement string, args []any, arena *schema.Arena, each func(schema.Row, []schema.Column) error) error {
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	var columns []schema.Column
	var selection *schema.Selection
	var failure error
	render := func(rows *sql.Rows) (err error) {
		if selection == nil {
			if columns, err = schema.ResultColumns(rows); err != nil {
				return err
			}
			selection = schema.NewSelection(schema.TableName{}, columns, nil)
		}
		row, err := selection.Scan(arena, rows)
		if err != nil {
			return err
		}
		return each(row, columns)
	}
	err := s.Query(ctx, statement, args, func(rows *sql.Rows) error {
		if failure = render(rows); failure != nil {
			abandon()
		}
		return failure
	})
	if failure != nil {
		return failure
	}
	return err
}

// querier is a pool or one of its connections.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

func eachRow(ctx context.Context, db querier, query string, args []any, each func(*sql.Rows) error) error {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	// This reads to the end even after a failure: Close would too, but deaf to ctx.
	for rows.Next() {
		if err == nil {
			err = each(rows)
		}
	}
	if cause := rows.Err(); cause != nil {
		return cause
	}
	return err
}

// EachRow runs a query as a prepared statement of a transaction.
func EachRow(ctx context.Context, tx *sql.Tx, query string, args []any, each func(*sql.Rows) error) error {
	statement, err := tx.PrepareContext(ctx, query)
	if err != nil {
		return err
	}
	defer statement.Close()
	return eachRow(ctx, prepared{statement}, query, args, each)
}

type prepared struct{ statement *sql.Stmt }

func (p prepared) QueryContext(ctx context.Context, _ string, args ...any) (*sql.Rows, error) {
	return p.statement.QueryContext(ctx, args...)
}

// texts returns a small result as text, NULL as "". It suits SHOW, whose columns vary with the server.
func texts(ctx context.Context, db querier, query string, args ...any) ([][]string, error) {
	var result [][]string
	err := eachRow(ctx, db, query, args, func(rows *sql.Rows) error {
		names, err := rows.Columns()
		if err != nil {
			return err
		}
		row, targets := make([]string, len(names)), make([]any, len(names))
		for i := range row {
			targets[i] = (*nullAsEmpty)(&row[i])
		}
		result = append(result, row)
		return rows.Scan(targets...)
	})
	return result, err
}

type nullAsEmpty string

// Scan implements sql.Scanner.
func (n *nullAsEmpty) Scan(value any) error {
	var text sql.NullString
	err := text.Scan(value)
	*n = nullAsEmpty(text.String)
	return err
}

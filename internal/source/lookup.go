package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cachesync/cachesync/internal/sqltext"
	"github.com/cachesync/cachesync/schema"
)

// lookupSizes are the numbers of rows that one statement can look up. A batch is padded with its last row.
var lookupSizes = []int{1, 8, 64}

// maxLookupKeys is the most rows that a lookup may return for one batch of changes.
const maxLookupKeys = 20_000

// lookup is a dependency's SELECT, for rows whose columns have certain types.
type lookup struct {
	query   *sqltext.Query
	columns []schema.Column // for each of the query's names
}

// widest returns a column that holds every value of a type.
func widest(kind schema.Type, scale int) schema.Column {
	return schema.Column{Type: kind, Precision: 65, Scale: scale}
}

// argumentOf is Column.Argument, but lets a column from widest take an integer of either sign.
func argumentOf(column schema.Column, text string) (any, error) {
	if column.DataType == "" {
		column.Unsigned = !strings.HasPrefix(text, "-")
	}
	return column.Argument([]byte(text))
}

// scaleOf returns the number of digits after the point in a value of a type that has a scale.
func scaleOf(kind schema.Type, text string) int {
	if kind != schema.Decimal && kind != schema.Time && kind != schema.DateTime && kind != schema.Timestamp {
		return 0
	}
	_, fraction, _ := strings.Cut(strings.TrimSuffix(text, "Z"), ".")
	return len(fraction)
}

func (l *lookup) statement(rows int) string {
	names := l.query.Names()
	one := l.query.SQL(func(p sqltext.Parameter) string { return l.columns[sqltext.Index(names, p.Name)].Placeholder() })
	if rows == 1 {
		return one
	}
	// Not UNION, which would take bob and BOB for one key.
	return repeat(derived(one), " UNION ALL ", rows)
}

// appendArguments takes a value for each of the query's names.
func (l *lookup) appendArguments(args, values []any) []any {
	names := l.query.Names()
	for _, p := range l.query.Parameters {
		args = append(args, values[sqltext.Index(names, p.Name)])
	}
	return args
}

// Changed holds the values that a lookup takes from some changed rows.
type Changed struct {
	Types []schema.Type // of each of the dependency's Columns
	Rows  [][][]byte    // for each row those columns, as Row.Text gives them; nil for NULL
}

// LookUp runs a dependency's SELECT for changed rows, and passes on each key that it finds, perhaps
// more than once. If the SELECT leaves out a field, they are not whole keys but patterns.
//
// It needs no Binding, so it cannot be misled by one from before a change of the tables.
// It waits for its turns under the load limit until the context ends. Its errors hold no row values.
func (s *Source) LookUp(ctx context.Context, statement string, template *schema.Template, changed Changed, found func(key []byte, whole bool)) error {
	query, err := sqltext.ParseQuery(statement)
	if err != nil {
		return err
	}
	l := lookup{query: query}
	values, err := l.take(changed)
	if err != nil {
		return err
	}
	var key []byte
	var arena schema.Arena
	left := maxLookupKeys
	for batch := range slices.Chunk(values, lookupSizes[len(lookupSizes)-1]) {
		size := lookupSizes[slices.IndexFunc(lookupSizes, func(size int) bool { return size >= len(batch) })]
		var args []any
		for i := range size {
			args = l.appendArguments(args, batch[min(i, len(batch)-1)])
		}
		var positions []int
		each := func(row schema.Row, columns []schema.Column) (err error) {
			if positions == nil {
				if positions, err = fieldColumns(template.Fields(), columns); err != nil {
					return err
				}
			}
			if left--; left < 0 {
				return fmt.Errorf("it finds more than %d keys", maxLookupKeys)
			}
			var keyed bool
			if key, keyed = template.Append(key[:0], row, positions); keyed {
				found(key, !slices.Contains(positions, -1))
			}
			return nil
		}
		if err := InTurn(ctx, func() error { return s.selectRows(ctx, l.statement(size), args, &arena, each) }); err != nil {
			return withoutValues(err)
		}
	}
	return nil
}

// take sets the lookup's columns, and returns each row's arguments.
func (l *lookup) take(changed Changed) ([][]any, error) {
	for i, kind := range changed.Types {
		if kind == schema.Float {
			return nil, errors.New("it takes a FLOAT or a DOUBLE")
		}
		scale := 0
		for _, row := range changed.Rows {
			scale = max(scale, scaleOf(kind, string(row[i])))
		}
		l.columns = append(l.columns, widest(kind, scale))
	}
	values := make([][]any, len(changed.Rows))
	for n, row := range changed.Rows {
		values[n] = make([]any, len(row))
		for i, text := range row {
			if text == nil {
				continue
			}
			var err error
			if values[n][i], err = argumentOf(l.columns[i], string(text)); err != nil {
				return nil, err
			}
		}
	}
	return values, nil
}

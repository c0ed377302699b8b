package source

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/cachesync/cachesync/internal/sqltext"
	"github.com/cachesync/cachesync/schema"
)

// SelectKeys runs a SELECT of a key's fields that the operator wrote, under the load limit.
// It gives each the key of every row that has one, and its fields as WalkFields would. The
// query stays open meanwhile, so each must be quick.
func (s *Source) SelectKeys(ctx context.Context, b *Binding, query string, each func(key string, fields []string) error) error {
	template := b.Keys.Template()
	fields := template.Fields()
	var positions []int
	return s.selectRows(ctx, query, nil, new(schema.Arena), func(row schema.Row, columns []schema.Column) error {
		if positions == nil {
			positions, _ = fieldColumns(fields, columns) // further columns do no harm here
			if i := slices.Index(positions, -1); i >= 0 {
				return unusable(fmt.Sprintf("select it, or name one with `AS %s`", fields[i]), "the result has no column %s", fields[i])
			}
		}
		key, keyed := template.Append(nil, row, positions)
		if !keyed {
			return nil
		}
		if !b.Keys.Owns(string(key)) {
			return unusable("select the key's own columns, or CAST to their types", "a row gives no key of the form %s", template)
		}
		return each(string(key), fieldTexts(row, positions))
	})
}

// fieldColumns returns the column of a result that gives each of a key's fields, or -1. Columns go by their
// names, or by their order if none is named after a field. It also fails if a column gives no field.
func fieldColumns(fields []string, columns []schema.Column) (positions []int, stray error) {
	table := schema.Table{Columns: columns}
	var inOrder []int
	for _, field := range fields {
		positions, inOrder = append(positions, table.Index(field)), append(inOrder, sqltext.Index(fields, field))
	}
	switch i := slices.IndexFunc(columns, func(c schema.Column) bool { return sqltext.Index(fields, c.Name) < 0 }); {
	case i < 0 || len(fields) == 0:
		return positions, nil
	case slices.Max(positions) < 0 && len(columns) == slices.Max(inOrder)+1:
		return inOrder, nil
	default:
		return positions, fmt.Errorf("returns a column %q, which is not one of the fields %v", columns[i].Name, fields)
	}
}

func fieldTexts(row schema.Row, columns []int) []string {
	texts := make([]string, len(columns))
	for i, column := range columns {
		texts[i] = KeyText(row.Shape.Fields[column].Type, string(row.Text(column)))
	}
	return texts
}

// KeyText turns what Row.Text gives into a field as a key shows it, before any escape: binary in hex.
func KeyText(kind schema.Type, text string) string {
	if kind != schema.Binary {
		return text
	}
	raw, _ := base64.StdEncoding.DecodeString(text) // a Row holds it so
	return hex.EncodeToString(raw)
}

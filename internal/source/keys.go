package source

import (
	"context"
	"database/sql"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/cachesync/cachesync/schema"
)

// SelectKeys runs a SELECT of a key's fields that the operator wrote, under the load limit.
// It gives each the key of every row that has one, and its fields as WalkFields would. The
// query stays open meanwhile, so each must be quick.
func (s *Source) SelectKeys(ctx context.Context, b *Binding, query string, each func(key string, fields []string) error) error {
	var (
		arena     schema.Arena
		selection *schema.Selection
		columns   []int
		template  = b.Keys.Template()
	)
	return s.load(ctx, query, nil, func(rows *sql.Rows) error {
		if selection == nil {
			result, err := schema.ResultColumns(rows)
			if err != nil {
				return err
			}
			selection = schema.NewSelection(schema.TableName{}, result, nil)
			if columns, err = keyColumns(selection.Shape(), template.Fields()); err != nil {
				return err
			}
		}
		row, err := selection.Scan(&arena, rows)
		if err != nil {
			return err
		}
		key, keyed := template.Append(nil, row, columns)
		if !keyed {
			return nil
		}
		if !b.Keys.Owns(string(key)) {
			return unusable("select the key's own columns, or CAST to their types", "a row gives no key of the form %s", template)
		}
		return each(string(key), fieldTexts(row, columns))
	})
}

// keyColumns finds a key's fields in a result by name. Where no name matches, as with
// `SELECT id` for {film_id}, a single column can still only mean one thing.
func keyColumns(result *schema.Shape, fields []string) ([]int, error) {
	columns := make([]int, len(fields))
	for i, field := range fields {
		if columns[i] = result.Index(field); columns[i] >= 0 {
			continue
		}
		if len(result.Fields) > 1 || slices.ContainsFunc(fields, func(other string) bool { return !strings.EqualFold(other, field) }) {
			return nil, unusable(fmt.Sprintf("select it, or name one with `AS %s`", field), "the result has no column %s", field)
		}
		columns[i] = 0
	}
	return columns, nil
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

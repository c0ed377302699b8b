package source

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/schema"
)

// surveyAbove is the number of tables up to which describing them one by one takes no time worth saving.
const surveyAbove = 8

// Survey binds many caches in a row. It describes their tables together, which takes a query each instead of four.
type Survey struct {
	source *Source
	tables map[schema.TableName]*schema.Table
}

// Survey reads the tables that the definitions name. If that fails they are left to Bind, which tells whose fault it is.
func (s *Source) Survey(ctx context.Context, defs []config.Definition) Survey {
	survey := Survey{source: s, tables: map[schema.TableName]*schema.Table{}}
	var names []schema.TableName
	for _, def := range defs {
		if len(def.DependsOn) == 0 && !def.Table.IsGlob() {
			names = append(names, schema.TableName(def.Table))
		}
	}
	slices.SortFunc(names, func(a, b schema.TableName) int {
		return cmp.Or(strings.Compare(a.DB, b.DB), strings.Compare(a.Name, b.Name))
	})
	if names = slices.Compact(names); len(names) > surveyAbove {
		tables, _ := s.describeMany(ctx, names)
		for i, table := range tables {
			survey.tables[names[i]] = table
		}
	}
	return survey
}

// Bind is Source.Bind, against the schema as it was at the survey or later.
func (s Survey) Bind(ctx context.Context, def config.Definition) (*Binding, error) {
	return s.source.bind(ctx, def, s.tables[schema.TableName(def.Table)])
}

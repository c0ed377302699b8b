package config

import (
	"errors"
	"regexp"
	"strings"

	"github.com/cachesync/cachesync/schema"
)

const identifier = "(`(?:[^`]|``)+`|[^.`,]+)"

var qualifiedTable = regexp.MustCompile(`^(?:` + identifier + `\.)?` + identifier + `$`)

// ParseTable reads a cache's table. One that names no database is in the one given.
func ParseTable(text, database string) (schema.TablePattern, error) {
	m := qualifiedTable.FindStringSubmatch(text)
	if m == nil {
		return schema.TablePattern{}, errors.New("expected one table or database.table, with * for shards, and `backticks` around a name that holds a dot or a comma")
	}
	unquote := func(name string) string {
		if strings.HasPrefix(name, "`") {
			return strings.ReplaceAll(name[1:len(name)-1], "``", "`")
		}
		return name
	}
	table := schema.TablePattern{DB: unquote(m[1]), Name: unquote(m[2])}
	if table.DB == "" {
		table.DB = database
	}
	if table.DB == "" {
		return table, errors.New("the DSN gives no database for this table; end it with /database (and set its variables), or write database.table")
	}
	return table, nil
}

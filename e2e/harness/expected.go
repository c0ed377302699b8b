package harness

import (
	"context"
	"crypto/md5"
	"database/sql"
	"fmt"
	"iter"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/cachesync/cachesync/internal/testserver"
)

// cache is as much of a cache's configuration as says what its keys should hold.
type cache struct {
	Table, Key, Format string
	Columns, Exclude   []string
}

// row is what one key should hold. A NULL is nil.
type row struct {
	key     string
	columns []column
	values  [][]byte
}

func (r row) json() []byte {
	object := []byte("{")
	for i, c := range r.columns {
		if i > 0 {
			object = append(object, ',')
		}
		object = fmt.Appendf(object, "%s:%s", marshal(c.name), c.json(r.values[i]))
	}
	return append(object, '}')
}

func (r row) hash() map[string]string {
	fields := map[string]string{}
	for i, c := range r.columns {
		if r.values[i] != nil {
			fields[c.name] = string(c.field(r.values[i]))
		}
	}
	return fields
}

// table is one of the tables that a cache reads.
type table struct {
	name    string // quoted, with its database
	columns []column
}

func (t table) find(name string) int {
	return slices.IndexFunc(t.columns, func(c column) bool { return strings.EqualFold(c.name, name) })
}

func (e *Env) tables(c cache) (tables []table) {
	e.t.Helper()
	database, pattern, qualified := strings.Cut(c.Table, ".")
	if !qualified {
		database, pattern = e.DB.Name, c.Table
	}
	for found := range e.query(`SELECT table_schema, table_name, column_name, data_type FROM information_schema.columns
		WHERE table_schema LIKE ? ORDER BY table_schema, table_name, ordinal_position`, strings.NewReplacer("*", "%", "_", `\_`).Replace(database)) {
		if matches, _ := path.Match(pattern, string(found[1])); !matches {
			continue
		}
		name := quote(string(found[0])) + "." + quote(string(found[1]))
		if len(tables) == 0 || tables[len(tables)-1].name != name {
			tables = append(tables, table{name: name})
		}
		last := &tables[len(tables)-1]
		last.columns = append(last.columns, column{name: string(found[2]), kind: kindOf(string(found[3]))})
	}
	return tables
}

// query yields each row of a result, read in UTC.
func (e *Env) query(query string, args ...any) iter.Seq[[][]byte] {
	return func(yield func([][]byte) bool) {
		ctx := context.Background()
		pool, err := sql.Open("mysql", e.DB.DSN+"?time_zone=%27%2B00%3A00%27")
		testserver.Must(e.t, err)
		defer pool.Close()
		rows, err := pool.QueryContext(ctx, query, args...)
		testserver.Must(e.t, err)
		defer rows.Close()
		names, err := rows.Columns()
		testserver.Must(e.t, err)
		for targets := make([]any, len(names)); rows.Next(); {
			values := make([][]byte, len(names))
			for i := range values {
				targets[i] = &values[i]
			}
			if err := rows.Scan(targets...); err != nil {
				e.t.Fatalf("%v", err)
			}
			if !yield(values) {
				return
			}
		}
		testserver.Must(e.t, rows.Err())
	}
}

// rows yields what the cache should hold for each row of a table that has a key.
func (e *Env) rows(c cache, t table) iter.Seq[row] {
	template := parseTemplate(c)
	var selected []string
	var cached []column
	for _, column := range t.columns {
		selected = append(selected, column.expression())
		named := func(name string) bool { return strings.EqualFold(name, column.name) }
		if (c.Columns == nil || slices.ContainsFunc(c.Columns, named)) && !slices.ContainsFunc(c.Exclude, named) {
			cached = append(cached, column)
		}
	}
	return func(yield func(row) bool) {
		for values := range e.query("SELECT " + strings.Join(selected, ", ") + " FROM " + t.name) {
			key, ok := template.render(t, values)
			r := row{key: key, columns: cached}
			for i, column := range t.columns {
				if slices.Contains(cached, column) {
					r.values = append(r.values, values[i])
				}
			}
			if ok && !yield(r) {
				return
			}
		}
	}
}

// template is a key's fixed text and fields, in order.
type template []part

type part struct {
	text            string // fixed text, if there is no field
	field, function string
	separator       string // set where it and % are percent-encoded
}

var templatePart = regexp.MustCompile(`\{\{|\}\}|\{([^}|]+)\|?(\w*)\}|[^{}]+`)

func parseTemplate(c cache) (parts template) {
	previous := -1
	for _, match := range templatePart.FindAllStringSubmatch(c.Key, -1) {
		if match[1] == "" {
			parts = append(parts, part{text: strings.NewReplacer("{{", "{", "}}", "}").Replace(match[0])})
			continue
		}
		if previous >= 0 && previous+1 < len(parts) && c.Format != "opaque" {
			parts[previous].separator = string([]rune(parts[previous+1].text)[0])
		}
		previous = len(parts)
		parts = append(parts, part{field: match[1], function: match[2]})
	}
	return parts
}

func (p template) render(t table, values [][]byte) (key string, ok bool) {
	for _, part := range p {
		if part.field == "" {
			key += part.text
			continue
		}
		i := t.find(part.field)
		if i < 0 || values[i] == nil {
			return "", false
		}
		value := t.columns[i].inKey(values[i])
		switch {
		case part.function == "lower":
			value = strings.ToLower(value)
		case part.function == "md5":
			value = fmt.Sprintf("%x", md5.Sum([]byte(value)))
		case part.separator != "" && t.columns[i].kind == text:
			value = strings.NewReplacer("%", "%25", part.separator, strings.ReplaceAll(fmt.Sprintf(" % X", part.separator), " ", "%")).Replace(value)
		}
		key += value
	}
	return key, true
}

// pattern matches the keys that some row could have. A field whose column is gone is taken for an integer or a word.
func (p template) pattern(t table) *regexp.Regexp {
	pattern := "(?s)^"
	for _, part := range p {
		switch i := t.find(part.field); {
		case part.field == "":
			pattern += regexp.QuoteMeta(part.text)
		case i < 0:
			pattern += "[^:]*"
		case t.columns[i].kind == integer && part.function == "":
			pattern += "(0|-?[1-9][0-9]*)"
		default:
			pattern += ".*"
		}
	}
	return regexp.MustCompile(pattern + "$")
}

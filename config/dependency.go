package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/cachesync/cachesync/internal/sqltext"
	"github.com/cachesync/cachesync/schema"
)

// Dependency says how a changed row of a table gives the fields of a key. With
// neither Fields nor Lookup, any change sweeps the whole cache.
type Dependency struct {
	Table  schema.TablePattern `json:"table"`
	Fields map[string]string   `json:"fields,omitempty"` // the column that gives each field
	Lookup string              `json:"lookup,omitempty"` // a SELECT of fields, with :column for the row's values
}

// Columns returns the columns of a changed row from which the dependency works out keys.
func (d *Dependency) Columns() []string {
	if d.Lookup == "" {
		return slices.Sorted(maps.Values(d.Fields))
	}
	lookup, err := sqltext.ParseQuery(d.Lookup)
	if err != nil { // no valid configuration has such a lookup
		return nil
	}
	return lookup.Names()
}

// Gives returns the column that gives a field of the key, if there is one.
func (d *Dependency) Gives(field string) (column string, given bool) {
	for name, column := range d.Fields {
		if strings.EqualFold(name, field) {
			return column, true
		}
	}
	return "", false
}

// decodeDependencies reads a list of tables, or a mapping from each to one or several ways to the key's fields.
func (c *cacheEntry) decodeDependencies(v value) error {
	if v.node.Kind != yaml.MappingNode {
		var tables []string
		err := list(&tables, verbatim)(v)
		for _, name := range tables {
			table, err := c.tablePattern(name)
			if err != nil {
				return v.errorf("%v", err)
			}
			c.DependsOn = append(c.DependsOn, Dependency{Table: table})
		}
		return err
	}
	return v.entries(func(v value) error {
		table, err := c.tablePattern(v.key)
		if err != nil {
			return v.errorf("%v", err)
		}
		ways, err := v.items()
		if err == nil && len(ways) == 0 {
			return v.errorf("the list is empty; write all, {field: column} or a SELECT")
		}
		for _, way := range ways {
			dependency := Dependency{Table: table}
			if err := c.decodeDependency(way, &dependency); err != nil {
				return err
			}
			c.DependsOn = append(c.DependsOn, dependency)
		}
		return err
	})
}

func (c *cacheEntry) decodeDependency(v value, dependency *Dependency) error {
	if v.is("all") || isNull(v.node) {
		return nil
	}
	if v.node.Kind != yaml.MappingNode {
		return into(&dependency.Lookup, func(text string) (string, error) {
			if _, err := selectText(text); err != nil {
				return "", fmt.Errorf("%w of the key's fields, or {field: column}, or all", err)
			}
			return text, nil
		})(v)
	}
	keyFields := c.template.Fields()
	return v.entries(func(v value) error {
		i := slices.IndexFunc(keyFields, func(field string) bool { return strings.EqualFold(field, v.key) })
		if i < 0 {
			return v.errorf("the key has no such field; write {field: column}, with a field from %v", keyFields)
		}
		var column string
		if err := zeroOn(&column, into(&column, columnName), "all")(v); err != nil || column == "" {
			return err
		}
		if dependency.Fields == nil {
			dependency.Fields = map[string]string{}
		}
		dependency.Fields[keyFields[i]] = column
		return nil
	})
}

package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/cachesync/cachesync/internal/sqltext"
)

// IsCollection reports whether the format is one of Redis's types that cannot be empty, and holds a query's result.
func (f Format) IsCollection() bool { return f == List || f == Set || f == ZSet }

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

// Lookups counts the dependencies that ask MySQL for their keys.
func (d *Definition) Lookups() (n int) {
	for _, dependency := range d.DependsOn {
		if dependency.Lookup != "" {
			n++
		}
	}
	return n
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

package cdc

import (
	"slices"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/sqltext"
	"github.com/cachesync/cachesync/schema"
)

// Watch answers which tables and columns a term's caches need.
type Watch struct{ term *checkpoint.Term }

// NewWatch returns the watch of a term.
func NewWatch(term *checkpoint.Term) Watch { return Watch{term} }

// Caches returns the caches that a table's changes bear on.
func (w Watch) Caches(table schema.TableName) []*checkpoint.Cache {
	var caches []*checkpoint.Cache
	for i := range w.term.Caches {
		cache := &w.term.Caches[i]
		if slices.ContainsFunc(cache.Tables(), func(p schema.TablePattern) bool { return p.Match(table, w.term.FoldCase) }) {
			caches = append(caches, cache)
		}
	}
	return caches
}

// IsKey returns a function that reports whether some cache needs a column of a table to work out its keys.
func (w Watch) IsKey(table schema.TableName) func(column string) bool {
	var keys []string
	for _, cache := range w.Caches(table) {
		for _, d := range cache.DependsOn {
			if d.Table.Match(table, w.term.FoldCase) {
				keys = append(keys, d.Columns()...)
			}
		}
		if template, err := cache.Template(); err == nil && len(cache.DependsOn) == 0 {
			keys = append(keys, template.Fields()...)
		}
	}
	return func(column string) bool { return sqltext.Index(keys, column) >= 0 }
}

// images returns which columns of a table its before and after images hold. Unless
// they are to be whole, they hold no more than applying the change needs.
func (w Watch) images(table schema.TableName, isKey func(column string) bool, whole bool) (before, after func(column string) bool) {
	caches := w.Caches(table)
	after = func(column string) bool {
		return isKey(column) || slices.ContainsFunc(caches, func(cache *checkpoint.Cache) bool {
			// An opaque cache uses no column but its key's, unless it lists some.
			published := whole && (cache.Format != config.Opaque || len(cache.Columns) > 0)
			return (published || cache.Rewrites()) && len(cache.DependsOn) == 0 && cache.Caches(column)
		})
	}
	if whole {
		return after, after
	}
	return isKey, after
}

func (w Watch) names() []string {
	names := make([]string, len(w.term.Caches))
	for i, cache := range w.term.Caches {
		names[i] = cache.Name
	}
	return names
}

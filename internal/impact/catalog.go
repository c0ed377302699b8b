// Package impact decides what a logged statement, or a foreign-key cascade that
// is not logged, does to the caches. It never names too few caches, and names as
// few as can be known. Load does the I/O; the decisions are pure.
package impact

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
)

// Catalog is what the server showed, at one time, of the watched tables and of
// all that can change them. It is safe for concurrent use.
type Catalog struct {
	mariaDB      bool
	foldCase     bool
	logsCascades bool

	caches   []*cache
	programs programs

	// The keys of these maps have been through fold.
	tables   map[schema.TableName]*table        // the watched tables and their ancestors
	children map[schema.TableName][]*foreignKey // those that cascade, by parent

	// unreadable holds the parents whose own foreign keys the user may not see.
	unreadable []schema.TableName
	cascades   sync.Map // of a folded parent: []Cascade
}

func newCatalog(server source.Server, seen source.Programs, definitions []config.Definition) (*Catalog, error) {
	c := &Catalog{
		mariaDB:  server.MariaDB,
		foldCase: server.FoldCase,
		programs: programs{complete: seen.Complete, views: readBodies(seen.Views), routines: readBodies(seen.Routines), triggers: readBodies(seen.Triggers)},
		tables:   map[schema.TableName]*table{},
		children: map[schema.TableName][]*foreignKey{},
	}
	for _, definition := range definitions {
		each, err := newCache(definition, seen.DefaultDB)
		if err != nil {
			return nil, err
		}
		c.caches = append(c.caches, each)
	}
	return c, nil
}

// cache is a definition, with what is needed to tell the columns that it uses.
type cache struct {
	config.Definition
	fields   []string           // the columns in its key, in lower case
	mentions []schema.TableName // the names in its queries
}

func newCache(definition config.Definition, defaultDB string) (*cache, error) {
	template, err := definition.Template()
	if err != nil {
		return nil, fmt.Errorf("cache %s: %w", definition.Name, err)
	}
	c := &cache{Definition: definition}
	for _, field := range template.Fields() {
		c.fields = append(c.fields, strings.ToLower(field))
	}
	c.mentions = bodyMentions(defaultDB, definition.Query)
	for _, dependency := range definition.DependsOn {
		c.mentions = append(c.mentions, bodyMentions(defaultDB, dependency.Lookup)...)
	}
	return c, nil
}

// isRow reports whether each key stands for rows of one table, and not for a query.
func (c *cache) isRow() bool { return len(c.DependsOn) == 0 }

func (c *cache) usesAny(columns []string) bool {
	return slices.ContainsFunc(columns, func(column string) bool {
		return !c.isRow() || c.Caches(column) || slices.Contains(c.fields, column)
	})
}

// needs reports whether a unique key on the columns would make the cache's key unique.
func (c *cache) needs(unique []string) bool {
	return c.isRow() && c.Format != config.Opaque &&
		!slices.ContainsFunc(unique, func(column string) bool { return !slices.Contains(c.fields, column) })
}

func (c *Catalog) fold(name schema.TableName) schema.TableName {
	if c.foldCase {
		return lower(name)
	}
	return name
}

func lower(name schema.TableName) schema.TableName {
	return schema.TableName{DB: strings.ToLower(name.DB), Name: strings.ToLower(name.Name)}
}

// watching returns the caches that a table's rows bear on directly.
func (c *Catalog) watching(name schema.TableName) []*cache {
	return c.cachesWith(func(p schema.TablePattern) bool { return p.Match(name, c.foldCase) })
}

func (c *Catalog) cachesWith(matches func(schema.TablePattern) bool) (caches []*cache) {
	for _, each := range c.caches {
		if slices.ContainsFunc(each.Tables(), matches) {
			caches = append(caches, each)
		}
	}
	return caches
}

// table returns what is known of a table, which may be nothing.
func (c *Catalog) table(name schema.TableName) *table {
	if t := c.tables[c.fold(name)]; t != nil {
		return t
	}
	return &table{name: name}
}

// add enters a table, and returns the parents that cascade into it.
func (c *Catalog) add(t *table) (parents []schema.TableName) {
	c.tables[c.fold(t.name)] = t
	for _, key := range t.foreignKeys {
		if key.onDelete != restrict || key.onUpdate != restrict {
			parent := c.fold(key.parent)
			c.children[parent] = append(c.children[parent], key)
			parents = append(parents, key.parent)
		}
	}
	return parents
}

// Unreadable returns the parents of watched tables that the user may not SELECT. Their own
// parents are unknown, so until that is granted a change of any table counts as a cascade.
func (c *Catalog) Unreadable() []schema.TableName { return c.unreadable }

// isBookkeeping reports whether a database is the server's own or the daemon's, and holds no
// application's tables. No trigger or foreign key leads out of those.
func (c *Catalog) isBookkeeping(db string) bool {
	return (db == "mysql" || db == "cachesync") && len(c.cachesWith(func(p schema.TablePattern) bool { return p.DB == db })) == 0
}

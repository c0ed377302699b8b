package impact

import (
	"fmt"
	"maps"
	"slices"

	"github.com/cachesync/cachesync/schema"
)

// Cascade is one way in which a change of a parent row reaches a cache without being logged.
type Cascade struct {
	Cache      string
	Constraint string // the first on the way from the parent

	OnDelete, OnUpdate bool
	// Referenced holds parent columns, in lower case. An update matters only if one
	// of them changes; every update does if there are none.
	Referenced []string

	Child schema.TableName
	// Gives maps each column in the child's key to the parent's column with the same
	// value, both in lower case. If it is nil the keys are unknown: resync the cache.
	Gives map[string]string

	// KeepsKeys says that it changes no column of the key, so that no key comes into being.
	KeepsKeys bool
}

// CascadesLogged reports whether a rows event with these flags comes with the rows that it cascaded to.
// MySQL 9.6 says so in each event, which holds across upgrades and changes of innodb_native_foreign_keys.
func CascadesLogged(flags uint16) bool {
	const useSQLForeignKey = 1 << 4
	return flags&useSQLForeignKey != 0
}

// Cascades returns the ways in which a table's deletes and updates reach caches, through any depth.
// They do not apply to an event for which CascadesLogged holds. The result must not be changed.
func (c *Catalog) Cascades(parent schema.TableName) []Cascade {
	cascades := c.knownCascades(parent)
	if c.isBookkeeping(parent.DB) {
		return cascades
	}
	for _, hidden := range c.unreadable {
		for _, known := range c.knownCascades(hidden) {
			// A delete above it can become an update, by SET NULL, but an update never becomes a delete.
			guess := Cascade{Cache: known.Cache, Constraint: known.Constraint, Child: known.Child, OnDelete: true, OnUpdate: known.OnUpdate}
			cascades = append(slices.Clip(cascades), guess)
		}
	}
	return cascades
}

// AllCascades returns, by parent, the known cascades that the server now leaves out of its log.
func (c *Catalog) AllCascades() map[schema.TableName][]Cascade {
	all := map[schema.TableName][]Cascade{}
	if c.logsCascades {
		return all
	}
	for parent := range c.children {
		if cascades := c.knownCascades(parent); len(cascades) > 0 {
			all[parent] = cascades
		}
	}
	return all
}

func (c *Catalog) knownCascades(parent schema.TableName) []Cascade {
	parent = c.fold(parent)
	if len(c.children[parent]) == 0 {
		return nil
	}
	if known, ok := c.cascades.Load(parent); ok {
		return known.([]Cascade)
	}
	var cascades []Cascade
	for _, key := range c.children[parent] {
		cascades = append(cascades, c.cascadesThrough(key)...)
	}
	c.cascades.Store(parent, cascades)
	return cascades
}

// ripple is what happens to some rows of a table, because of a change to one row of the first parent.
type ripple struct {
	table   *table
	deleted bool
	changed []string          // if not deleted
	gives   map[string]string // the columns whose values are those of columns of the first parent
}

// through returns what happens to the children under a foreign key, if anything does.
func (r ripple) through(key *foreignKey) (ripple, bool) {
	act := key.onUpdate
	if r.deleted {
		act = key.onDelete
	}
	next := ripple{table: key.child, deleted: r.deleted && act == cascade, gives: map[string]string{}}
	reached := r.deleted
	for i, column := range key.columns {
		referenced := key.referenced[i]
		changed := slices.Contains(r.changed, referenced)
		reached = reached || changed
		if changed || act == setNull {
			next.changed = append(next.changed, column)
		}
		if origin, ok := r.gives[referenced]; ok && key.child.exactType(column) != "" && key.child.exactType(column) == r.table.exactType(referenced) {
			next.gives[column] = origin
		}
	}
	next.changed = key.child.derived(next.changed)
	slices.Sort(next.changed)
	return next, reached && act != restrict
}

// cascadesThrough follows a delete, and an update of each referenced column, down from one foreign key.
func (c *Catalog) cascadesThrough(first *foreignKey) (cascades []Cascade) {
	type outcome struct{ cache, gives string }
	index := map[outcome]int{}
	record := func(cause ripple, reached *cache, r ripple) {
		child, gives := r.table.name, reached.keyFrom(r.gives)
		key := outcome{cache: reached.Name}
		if gives != nil {
			key.gives = fmt.Sprint(child, gives)
		}
		if _, ok := index[key]; !ok {
			index[key] = len(cascades)
			cascades = append(cascades, Cascade{Cache: reached.Name, Constraint: first.name, Child: child, Gives: gives, KeepsKeys: reached.isRow()})
		}
		found := &cascades[index[key]]
		found.KeepsKeys = found.KeepsKeys && (r.deleted || !slices.ContainsFunc(reached.fields, func(field string) bool { return slices.Contains(r.changed, field) }))
		found.OnDelete = found.OnDelete || cause.deleted
		if !cause.deleted && !slices.Contains(found.Referenced, cause.changed[0]) {
			found.OnUpdate, found.Referenced = true, append(found.Referenced, cause.changed[0])
		}
	}

	parent, itself := c.table(first.parent), map[string]string{}
	causes := []ripple{{table: parent, deleted: true, gives: itself}}
	for _, column := range first.referenced {
		itself[column] = column
		causes = append(causes, ripple{table: parent, changed: []string{column}, gives: itself})
	}
	for _, cause := range causes {
		c.spread(cause, first, map[string]bool{}, func(r ripple) {
			for _, reached := range c.watching(r.table.name) {
				if r.deleted || reached.usesAny(r.changed) {
					record(cause, reached, r)
				}
			}
		})
	}
	return cascades
}

// spread visits each distinct ripple once, so it ends on cycles.
func (c *Catalog) spread(from ripple, key *foreignKey, seen map[string]bool, visit func(ripple)) {
	r, ok := from.through(key)
	if !ok {
		return
	}
	id := fmt.Sprintf("%q %t %q %q", r.table.name.SQL(), r.deleted, r.changed, r.gives)
	if seen[id] {
		return
	}
	seen[id] = true
	visit(r)
	for _, next := range c.children[c.fold(r.table.name)] {
		c.spread(r, next, seen, visit)
	}
}

// keyFrom returns the part of gives that makes the cache's key, or nil if it lacks a field.
func (c *cache) keyFrom(gives map[string]string) map[string]string {
	if !c.isRow() || slices.ContainsFunc(c.fields, func(field string) bool { return gives[field] == "" }) {
		return nil
	}
	key := maps.Clone(gives)
	maps.DeleteFunc(key, func(column, _ string) bool { return !slices.Contains(c.fields, column) })
	return key
}

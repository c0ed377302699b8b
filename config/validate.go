package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cachesync/cachesync/schema"
)

// validate refuses what is wrong whatever the live schema holds.
func (c *cacheEntry) validate(deployment string) (err error) {
	g := c.given
	if c.Key == "" {
		return g.errorf(`key is missing; add one such as key: "%s:{id}"`, c.Name)
	}
	if c.template, err = c.Template(); err != nil {
		return g.at("key").errorf("%v", err)
	}
	if g.has("depends_on") {
		if err := c.decodeDependencies(g.at("depends_on")); err != nil {
			return err
		}
	}
	var (
		table, query, depends = c.Table.Name != "", c.Query != "", c.DependsOn != nil
		opaque, writes        = c.Format == Opaque, c.Write != ""
		collection            = c.Format.IsCollection()
		fixedKey              = len(c.template.Fields()) == 0
		prefix, reserved      = c.template.Prefix(), deployment + ":"
	)
	const ownedByApplication = "the application owns an opaque value, and cachesync only deletes it; "
	const needsWrite = "it applies only to writes; add write: behind or write: through, or remove it"
	const wholeTable = "it applies only to a table's rows in the json or hash format; remove it"
	if err := g.check(
		rule{strings.HasPrefix(prefix, reserved) || !fixedKey && strings.HasPrefix(reserved, prefix), "key",
			fmt.Sprintf("it could claim keys that start with %q, which are cachesync's bookkeeping; choose another prefix, or change name", reserved)},
		rule{table && query, "query", "a cache has a table or a query; remove one of the two"},
		rule{table && depends, "depends_on", "it takes the place of table; list the table in it and remove table, or remove depends_on"},
		rule{query && !depends, "query", "it needs depends_on, with every table that it reads"},
		rule{query && opaque, "query", ownedByApplication + "remove query, and keep depends_on"},
		rule{!table && !depends, "", "table is missing; add it, or a query with depends_on"},
		rule{depends && !query && !opaque, "depends_on", "it needs a query, or format: opaque if the application fills the keys"},
		rule{collection && !query, "format", "this format holds a query's result; give a query, or use json or hash"},
		rule{query && c.Format == Hash, "format", "a query's result is stored as json, list, set or zset; choose one"},
		rule{table && !opaque && fixedKey, "key", "every row would have this key; put the columns of a unique key in it, as in {id}"},
		rule{c.Columns != nil && query, "columns", wholeTable},
		rule{c.Exclude != nil && query, "exclude", wholeTable},
		rule{c.Mode == Rewrite && opaque, "mode", ownedByApplication + "remove mode, or use format: json"},
		rule{c.Audit > 0 && opaque, "audit", ownedByApplication + "remove audit"},
		rule{writes && opaque, "write", ownedByApplication + "remove write, or use format: json"},
		rule{writes && query, "write", "a query's result cannot be written; write through a cache of the table"},
		rule{writes && c.Table.IsGlob(), "write", "a key does not say which shard to write; name one table, or remove write"},
		rule{!writes && c.Writable != nil, "writable", needsWrite},
		rule{!writes && len(c.Min) > 0, "min", needsWrite},
		rule{!writes && c.Deletes, "deletes", needsWrite},
		rule{c.Filter != nil && (!table || fixedKey), "filter", "a filter holds a key for each row of a table, and this cache has no such keys; remove it"},
		rule{c.RefreshAfter > 0 && c.TTL == 0, "refresh_after", "a key's age is told from its remaining ttl; give a ttl, or remove refresh_after"},
		rule{c.RefreshAfter > 0 && c.RefreshAfter >= c.TTL, "refresh_after", fmt.Sprintf("keys expire first; make it shorter than the ttl of %v", c.TTL)},
		rule{!table && c.Local != nil && c.Local.Preload != "" && c.Local.Preload != "hot", "local", "a condition in preload needs a table; write preload: hot, or remove it"},
	); err != nil {
		return err
	}
	writable := map[string]bool{}
	for _, column := range c.Writable {
		writable[strings.ToLower(column)] = true
	}
	for _, column := range slices.Sorted(maps.Keys(c.Min)) {
		if c.Writable != nil && !writable[strings.ToLower(column)] {
			return g.at("min").errorf("%q cannot be written; add it to writable, or remove its floor", column)
		}
	}
	if c.Warm == nil {
		return nil
	}
	runs := c.Warm.OnStart || c.Warm.Schedule != ""
	return c.warmKeys.check(
		rule{c.Warm.Where != "" && c.Warm.Keys != "", "where", "keys already chooses the rows; move the condition into its SELECT"},
		rule{c.Warm.Where != "" && !table, "where", "a condition needs a table; give keys, a SELECT of the key's fields"},
		rule{runs && !table && !fixedKey && c.Warm.Keys == "", "", "there is no table to take keys from; add keys, a SELECT of the key's fields"},
		rule{runs && opaque && c.Warm.Request == "", "", "only the application can fill an opaque key; add request, a URL that makes it do so"},
	)
}

// checkCollisions refuses templates that differ only in the names of their
// fields. Subtler overlaps depend on the columns' types.
func checkCollisions(caches []*cacheEntry) error {
	owners := map[string]*cacheEntry{}
	for _, c := range caches {
		n := len(c.template.Fields())
		outline := c.template.Typed(slices.Repeat([]schema.Type{schema.Text}, n)).Format(slices.Repeat([]string{"\x00"}, n)...)
		if other := owners[outline]; other != nil && (c.Format != Opaque || other.Format != Opaque) {
			return c.given.at("key").errorf("it can render the same key as the cache %s on line %d; give one of them another prefix", other.Name, other.Line)
		}
		owners[outline] = c
	}
	return nil
}

// checkWarmOrder refuses a warm.after that names no cache, or that leads back to its own.
func checkWarmOrder(caches []*cacheEntry) error {
	byName := map[string]*cacheEntry{}
	for _, c := range caches {
		byName[c.Name] = c
	}
	finished := map[string]bool{} // false while a cache is on the path
	var visit func(c *cacheEntry) error
	visit = func(c *cacheEntry) error {
		if c.Warm == nil || finished[c.Name] {
			return nil
		}
		finished[c.Name] = false
		after := c.warmKeys.at("after")
		for _, name := range c.Warm.After {
			if byName[name] == nil {
				return after.errorf("there is no cache %q; the nearest is %q", name, schema.Nearest(name, slices.Sorted(maps.Keys(byName))))
			}
			if done, seen := finished[name]; seen && !done {
				return after.errorf("%s cannot wait for %s, which waits for it; break the cycle", c.Name, name)
			}
			if err := visit(byName[name]); err != nil {
				return err
			}
		}
		finished[c.Name] = true
		return nil
	}
	for _, c := range caches {
		if err := visit(c); err != nil {
			return err
		}
	}
	return nil
}

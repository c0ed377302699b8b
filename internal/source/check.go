package source

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/schema"
)

// checkTables checks the definition against each table, and the tables against each other.
func (b *Binding) checkTables(fields []string) error {
	for _, table := range b.Tables {
		err := cmp.Or(
			checkNames(table, "key", fields),
			checkNames(table, "columns", b.Definition.Columns),
			checkNames(table, "exclude", b.Definition.Exclude), // misspelt, it would let a secret into the cache
		)
		if err == nil && b.Definition.Format != config.Opaque {
			err = checkUnique(table, fields)
		}
		if err == nil {
			err = b.checkAgreement(b.Tables[0], table, fields)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func checkNames(table *schema.Table, setting string, names []string) error {
	for _, name := range names {
		if table.Index(name) < 0 {
			all := make([]string, len(table.Columns))
			for i := range all {
				all[i] = table.Columns[i].Name
			}
			return unusable(suggest(name, all, "correct it, or add the column"), "%s names %q, but %s has no such column", setting, name, table.Name)
		}
	}
	return nil
}

// suggest adds the nearest known name to a fix.
func suggest(name string, known []string, fix string) string {
	if len(known) == 0 {
		return fix
	}
	return fmt.Sprintf("%s (the nearest name is %q)", fix, schema.Nearest(name, known))
}

// HasUniqueKeys reports whether no two rows of a table can have one key. Only an opaque cache's may.
func (b *Binding) HasUniqueKeys() bool {
	return !slices.ContainsFunc(b.Tables, func(table *schema.Table) bool { return checkUnique(table, b.Keys.Template().Fields()) != nil })
}

func checkUnique(table *schema.Table, fields []string) error {
	if len(fields) == 0 {
		return unusable("add one, or use format: opaque", "the key has no column, so it names no row of %s", table.Name)
	}
	inKey := map[int]bool{}
	var quoted []string
	for _, field := range fields {
		i := table.Index(field)
		if table.Columns[i].Type == schema.JSON {
			return unusable("use another column, such as one generated from it", "key column %s of %s is JSON, which no index can find", field, table.Name)
		}
		if !inKey[i] {
			inKey[i], quoted = true, append(quoted, schema.Quote(table.Columns[i].Name))
		}
	}
	for _, unique := range table.Unique {
		if !slices.ContainsFunc(unique, func(i int) bool { return !inKey[i] }) {
			return nil
		}
	}
	columns := strings.Join(quoted, ", ")
	return unusable(
		fmt.Sprintf("put every column of a unique key in it, use format: opaque, or run ALTER TABLE %s ADD UNIQUE (%s);", table.Name.SQL(), columns),
		"the key's columns (%s) are not unique in %s, so a key could name several rows", columns, table.Name)
}

// checkAgreement compares two shards in all that bears on a key or a value, so that one statement can read both.
func (b *Binding) checkAgreement(first, other *schema.Table, fields []string) error {
	mine, theirs := b.signatures(first, fields), b.signatures(other, fields)
	for i := range max(len(mine), len(theirs)) {
		at := func(signatures []string) string {
			if i >= len(signatures) {
				return "no further column"
			}
			return signatures[i]
		}
		if at(mine) != at(theirs) {
			return unusable("alter them to agree, or list in columns only what they share",
				"the shards differ: %s has %s where %s has %s", first.Name, at(mine), other.Name, at(theirs))
		}
	}
	return nil
}

// signatures describes the key's columns and then the cached ones.
func (b *Binding) signatures(table *schema.Table, fields []string) []string {
	var all []string
	for _, field := range fields {
		all = append(all, signature(&table.Columns[table.Index(field)], true))
	}
	for i := range table.Columns {
		if c := &table.Columns[i]; b.caches(c.Name) {
			all = append(all, signature(c, false))
		}
	}
	return all
}

func signature(c *schema.Column, inKey bool) string {
	text := schema.Quote(c.Name) + " " + c.DataType
	switch {
	case c.Type == schema.Decimal || c.Type == schema.Float:
		text += fmt.Sprintf("(%d,%d)", c.Precision, c.Scale)
	case c.DataType == "bit":
		text += fmt.Sprintf("(%d)", c.Precision)
	case c.Scale > 0:
		text += fmt.Sprintf("(%d)", c.Scale)
	case inKey && c.Labels != nil:
		text += fmt.Sprintf("%q", c.Labels)
	case inKey && c.Length > 0, c.DataType == "binary":
		text += fmt.Sprintf("(%d)", c.Length)
	}
	if c.Unsigned {
		text += " unsigned"
	}
	return strings.TrimSpace(text + " " + c.Collation)
}

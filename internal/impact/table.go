package impact

import (
	"slices"
	"strings"

	"github.com/cachesync/cachesync/schema"
)

// table is what SHOW CREATE TABLE says. Names of columns and indexes are in lower case.
type table struct {
	name        schema.TableName
	columns     map[string]column
	unique      map[string][]string // the columns of each unique key
	foreignKeys []*foreignKey
	collation   string
}

type column struct {
	dataType  string   // "varchar"
	storage   string   // see readColumn
	collation string   // "" for the table's, "default" for that of its own character set
	inputs    []string // of a generated column
	stamped   bool     // ON UPDATE CURRENT_TIMESTAMP
}

// action is what a foreign key does to the child's row.
type action byte

const (
	restrict action = iota
	cascade
	setNull
)

type foreignKey struct {
	name               string
	child              *table
	parent             schema.TableName
	columns            []string
	referenced         []string
	onDelete, onUpdate action
}

// readTable reads the output of SHOW CREATE TABLE, which the parser often rejects. It is the
// only place where MariaDB shows a foreign key's actions to a user who may only SELECT.
func readTable(name schema.TableName, definition string) *table {
	t := &table{name: name, columns: map[string]column{}, unique: map[string][]string{}}
	s := dialect{ANSIQuotes: true}.scan(definition) // its strings are always in single quotes
	for s.seek("("); s.next().Is("(", ","); s.seek(",", ")") {
		switch {
		case s.accept("PRIMARY", "KEY"):
			t.unique[primaryKey] = s.columnList()
		case s.accept("UNIQUE", "KEY"):
			index := strings.ToLower(s.next().Text)
			t.unique[index] = s.columnList()
		case s.accept("CONSTRAINT"):
			if constraint := s.next().Text; s.accept("FOREIGN", "KEY") {
				t.foreignKeys = append(t.foreignKeys, readForeignKey(&s, constraint, t))
			}
		case !s.Is("KEY", "FULLTEXT", "SPATIAL"):
			columnName := strings.ToLower(s.next().Text)
			t.columns[columnName] = readColumn(s)
		}
	}
	if s.seek("COLLATE") && s.accept("COLLATE", "=") {
		t.collation = s.Text
	}
	return t
}

// columnList reads the columns of a key, without their lengths and orders.
func (s *scanner) columnList() (columns []string) {
	for s.seek("("); s.next().Is("(", ","); s.seek(",", ")") {
		columns = append(columns, strings.ToLower(s.Text))
	}
	return columns
}

func readForeignKey(s *scanner, name string, child *table) *foreignKey {
	key := &foreignKey{name: name, child: child, columns: s.columnList()}
	s.accept("REFERENCES")
	key.parent = s.tableName(child.name.DB)
	key.referenced = s.columnList()
	for s.seek("ON", ",", ")") && s.accept("ON") {
		on := &key.onUpdate
		if s.next().Is("DELETE") {
			on = &key.onDelete
		}
		switch {
		case s.Is("CASCADE"):
			*on = cascade
		case s.Is("SET"):
			*on = setNull
		}
	}
	if len(key.columns) != len(key.referenced) {
		key.columns, key.referenced = nil, nil
	}
	return key
}

// readColumn reads a column's definition, here or in ALTER TABLE. Its storage is the definition less
// its comment and a plain default, so two columns with the same storage hold the same values.
func readColumn(s scanner) column {
	c := column{dataType: strings.ToLower(s.Text)}
	var storage []string
	var generated bool
	for depth := 0; s.Kind != end && (depth > 0 || !s.Is(",", ")")); {
		if ahead := s; depth == 0 && ahead.next().Is("COMMENT", "DEFAULT") && (ahead.Kind == literal || ahead.IsDigits() || ahead.Is("NULL")) {
			ahead.next()
			s = ahead
			continue
		}
		switch ahead := s; {
		case s.Is("("):
			depth++
		case s.Is(")"):
			depth--
		case depth > 0:
			if generated && s.IsName() {
				c.inputs = append(c.inputs, strings.ToLower(s.Text))
			}
		case s.Is("AS"):
			generated = true
		case ahead.accept("CHARACTER", "SET"):
			c.collation = "default"
		case ahead.accept("COLLATE"):
			c.collation = ahead.Text
		case ahead.accept("ON", "UPDATE"):
			c.stamped = true
		}
		if t := s.next(); t.Kind == literal {
			storage = append(storage, t.Text)
		} else {
			storage = append(storage, strings.ToLower(t.Text))
		}
	}
	c.storage = strings.Join(storage, " ")
	return c
}

// derived returns the columns together with the generated ones that depend on them.
func (t *table) derived(columns []string) []string {
	columns = slices.Clone(columns)
	for i := 0; i < len(columns); i++ {
		for name, c := range t.columns {
			if slices.Contains(c.inputs, columns[i]) && !slices.Contains(columns, name) {
				columns = append(columns, name)
			}
		}
	}
	return columns
}

// updated returns every column that may change when the given ones are assigned.
func (t *table) updated(assigned []string) []string {
	assigned = slices.Clone(assigned)
	for name, c := range t.columns {
		if c.stamped {
			assigned = append(assigned, name)
		}
	}
	return t.derived(assigned)
}

// exactType returns a column's type if its equal values always render the same, else "". Most
// collations let 'BOB' or 'bob ' reference 'bob', an ENUM matches by number, and -0 equals 0.
func (t *table) exactType(name string) string {
	switch c := t.columns[name]; c.dataType {
	case "tinyint", "smallint", "mediumint", "int", "bigint", "varbinary", "date", "year", "uuid", "inet4", "inet6":
		return c.dataType
	case "binary", "decimal", "datetime", "timestamp", "time":
		sized, _, _ := strings.Cut(c.storage, ")")
		if !strings.HasPrefix(sized, c.dataType+" (") {
			return c.dataType
		}
		return sized
	case "varchar":
		collation := c.collation
		if collation == "" {
			collation = t.collation
		}
		if strings.HasSuffix(collation, "_0900_bin") || strings.HasSuffix(collation, "_nopad_bin") {
			return collation
		}
	}
	return ""
}

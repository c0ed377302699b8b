// Package schema holds tables, rows and key templates, and the one rendering of
// a value: from binlog bytes, from a SELECT, and back into SQL.
package schema

import (
	"slices"
	"strings"
)

// TableName names one table.
type TableName struct {
	DB   string `json:"db"`
	Name string `json:"name"`
}

func (n TableName) String() string { return n.DB + "." + n.Name }

// SQL returns the name quoted for a statement.
func (n TableName) SQL() string { return Quote(n.DB) + "." + Quote(n.Name) }

// Quote makes an identifier safe to put in a statement.
func Quote(identifier string) string {
	return "`" + strings.ReplaceAll(identifier, "`", "``") + "`"
}

// Type says how a column's values are rendered. The letters are stored in Kafka
// records and in checkpoints, so they never change.
type Type byte

// The types.
const (
	Integer   Type = 'i' // also YEAR and BIT
	Decimal   Type = 'n'
	Float     Type = 'f' // also DOUBLE
	Text      Type = 's' // also ENUM, SET, and MariaDB's JSON, UUID and INET types
	Binary    Type = 'b' // also GEOMETRY and VECTOR
	Date      Type = 'd'
	Time      Type = 't'
	DateTime  Type = 'w'
	Timestamp Type = 'z'
	JSON      Type = 'j'

	// JSONNull is the type of a JSON column in a row where it holds the value null, and is not NULL.
	// Only a Row's own Shape has it: the two are rendered alike, but a hash has a field for this one.
	JSONNull Type = 'u'
)

// Column describes a column as the server does now.
type Column struct {
	Name     string
	Type     Type
	DataType string // the server's name for the type, in lower case: "mediumint", "enum", "uuid"
	Unsigned bool
	Nullable bool

	Length    int64    // the most characters (Text) or bytes (Binary) that it holds
	Precision int      // digits of a DECIMAL or of MariaDB's YEAR(2), bits of a BIT
	Scale     int      // digits after the point, of a DECIMAL or of a time's seconds
	Charset   string   // of Text
	Collation string   // of Text
	Labels    []string // of an ENUM or SET

	HasDefault    bool
	AutoIncrement bool
	Generated     bool
	Invisible     bool
}

// Table describes a table as the server does now.
type Table struct {
	Name    TableName
	Columns []Column
	Primary []int   // indexes into Columns; empty if it has no primary key
	Unique  [][]int // every unique key, the primary key included

	// RowEnd names the column that closes a row's period in a system-versioned
	// MariaDB table. It is empty for any other table.
	RowEnd string
}

// Index finds a column as MySQL does, ignoring case. It returns -1 if there is none.
func (t *Table) Index(column string) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, column) })
}

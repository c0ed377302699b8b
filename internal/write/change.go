package write

import (
	"github.com/zeebo/xxh3"

	"github.com/cachesync/cachesync/schema"
)

// Kind says what a change does. The letters are stored, so they never change.
type Kind byte

// The kinds.
const (
	Put    Kind = 'p' // insert the row, or set its cells
	Update Kind = 'u' // set the cells of a row that must exist
	Add    Kind = 'a' // add one cell's whole number to its column
	Delete Kind = 'd'
)

func (k Kind) String() string {
	return map[Kind]string{Put: "set", Update: "update", Add: "increment", Delete: "delete"}[k]
}

// Cell is a column's value, as Row.Text gives it.
type Cell struct {
	Column string
	Text   string
	Null   bool
}

// Change is a write that has been checked. It names its table and columns itself, so it
// can be made after the table has been altered or its cache has left the configuration.
type Change struct {
	Cache, Key string
	Table      schema.TableName
	Kind       Kind
	Where      []Cell // the key's columns
	Cells      []Cell
}

// Receipt stands for a request's ID and key.
type Receipt [16]byte

// ReceiptOf returns the Receipt for an ID and a key.
func ReceiptOf(id, key string) Receipt {
	return xxh3.HashString128Seed(id, xxh3.HashString(key)).Bytes()
}

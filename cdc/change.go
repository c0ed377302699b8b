package cdc

import (
	"slices"
	"time"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/spare"
	"github.com/cachesync/cachesync/schema"
)

// Kind tells changes apart. The letters are stored in Kafka records.
type Kind byte

// The kinds.
const (
	// Row is a row that was created (no Before), updated, or deleted (no After).
	Row Kind = 'r'
	// Partial is a Row of which the binlog did not give every column. It must not be cached.
	Partial Kind = 'p'
	// Oversize is a Row that is too big to carry. Its images hold only key columns.
	Oversize Kind = 'o'
	// Notice says that the rows with these key columns may have changed, in a way that only MySQL can tell.
	Notice Kind = 'n'
	// Resync says that any row of some caches may have changed.
	Resync Kind = 's'
	// Mark says that everything up to a checkpoint came before it.
	Mark Kind = 'm'
)

// Change is one entry of the stream.
type Change struct {
	Kind  Kind
	Place checkpoint.Place

	// Follows, where it is set, is the place of the entry before this one in its
	// partition. A worker that has not reached it has missed changes.
	Follows checkpoint.Place

	Before, After schema.Row
	Origin        *Origin // of the images; nil unless Options.Whole is set
	Row           int     // the number of the row within its event

	Scope *Scope                 // of a Resync; of a Notice, if it concerns only some of its table's caches
	Mark  *checkpoint.Checkpoint // of a Mark
}

// Spare holds the slices that carry changes. Whoever is the last to read one may give it back.
var Spare spare.Slices[Change]

// Scope names caches, and why they are concerned. The reason holds no row values.
type Scope struct {
	Caches []string `json:"caches"`
	Reason string   `json:"reason,omitempty"`

	// NoNewKeys says of a Resync that rows have only changed or gone, and kept their keys.
	NoNewKeys bool `json:"no_new_keys,omitempty"`
}

// Covers reports whether a cache is concerned. A nil Scope covers all.
func (s *Scope) Covers(cache string) bool { return s == nil || slices.Contains(s.Caches, cache) }

// Origin says which transaction a row came from.
type Origin struct {
	Position checkpoint.Position
	GTID     string
	ServerID uint32
	Time     time.Time
}

// Image returns the row after the change, or before it if it was deleted.
func (c *Change) Image() schema.Row {
	if c.After.Exists() {
		return c.After
	}
	return c.Before
}

// Size estimates the memory that the change holds.
func (c *Change) Size() int {
	const overhead = 256
	return overhead + len(c.Before.JSON) + len(c.After.JSON)
}

// MaxRow is the most JSON that a row may render to and still be carried.
const MaxRow = 1 << 20

// Shrink makes the change Oversize, keeping the primary key and the columns that isKey accepts.
func (c *Change) Shrink(isKey func(column string) bool) {
	var arena schema.Arena
	for _, image := range []*schema.Row{&c.Before, &c.After} {
		if !image.Exists() {
			continue
		}
		shape := image.Shape
		kept := shape.Select(func(f schema.Field) bool { return f.Primary || isKey(f.Name) })
		fields := make([]schema.Field, len(kept))
		for n, i := range kept {
			fields[n] = shape.Fields[i]
		}
		*image, _ = schema.NewShape(shape.Table, fields).Parse(&arena, image.AppendObject(nil, kept))
	}
	c.Kind = Oversize
}

package cdc

import (
	"bytes"
	"context"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/cachesync/cachesync/cdc/internal/rows"
	"github.com/cachesync/cachesync/internal/impact"
	"github.com/cachesync/cachesync/schema"
)

// noForeignKeyChecks is the flag of a row event that set off no cascade.
const noForeignKeyChecks = 2

// cascade is a way in which a parent's row reaches a cache without being logged.
type cascade struct {
	impact.Cascade
	scope  *Scope
	shapes map[*schema.Shape]*schema.Shape // the child's, for each of the parent's
}

func newCascade(c impact.Cascade) *cascade {
	return &cascade{
		Cascade: c,
		scope:   &Scope{Caches: []string{c.Cache}, Reason: "the foreign key " + c.Constraint + " cascades, and the server does not log that", NoNewKeys: c.KeepsKeys},
		shapes:  map[*schema.Shape]*schema.Shape{},
	}
}

// deliverCascades drops the keys of a parent's children, or resyncs where it cannot tell which those are.
func (r *reader) deliverCascades(ctx context.Context, s step) error {
	if len(s.table.cascades) == 0 || len(s.body) < idAndFlags {
		return nil
	}
	if flags := binary.LittleEndian.Uint16(s.body[idAndFlags-2:]); flags&noForeignKeyChecks != 0 || impact.CascadesLogged(flags) {
		return nil
	}
	d, ordinal := &r.delivery, uint64(s.index)<<32+firstCascade
	for _, pair := range d.decode(s, s.table.parents, s.table.cascadeCaches) {
		for _, c := range s.table.cascades {
			ordinal++
			if !c.setOffBy(pair) {
				continue
			}
			before, knowsBefore := c.child(&d.arena, pair.Before)
			after, knowsAfter := c.child(&d.arena, pair.After)
			if !knowsBefore || !knowsAfter {
				d.addScope(c.scope)
			} else if err := r.add(ctx, ordinal, &Change{Kind: Notice, Before: before, After: after, Scope: c.scope}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *cascade) setOffBy(parent rows.Pair) bool {
	switch {
	case !parent.Before.Exists():
		return false
	case !parent.After.Exists():
		return c.OnDelete
	case len(c.Referenced) == 0:
		return c.OnUpdate
	}
	return c.OnUpdate && slices.ContainsFunc(c.Referenced, func(column string) bool {
		before, after := parent.Before.Shape.Index(column), parent.After.Shape.Index(column)
		// A column that is absent may be one that could not be rendered, or that has been renamed since.
		return before < 0 || after < 0 || !bytes.Equal(parent.Before.Value(before), parent.After.Value(after))
	})
}

// child returns the key columns of the row that refers to a parent's, if the parent gives them.
func (c *cascade) child(arena *schema.Arena, parent schema.Row) (child schema.Row, known bool) {
	if !parent.Exists() || c.Gives == nil {
		return schema.Row{}, c.Gives != nil
	}
	shape, seen := c.shapes[parent.Shape]
	if !seen {
		shape = c.childShape(parent.Shape)
		c.shapes[parent.Shape] = shape
	}
	if shape == nil {
		return schema.Row{}, false
	}
	w := arena.Begin(shape)
	for _, field := range shape.Fields {
		w.Next()
		w.Bytes = append(w.Bytes, parent.Value(parent.Shape.Index(c.Gives[field.Name]))...)
	}
	return w.Finish(), true
}

func (c *cascade) childShape(parent *schema.Shape) *schema.Shape {
	var fields []schema.Field
	for _, column := range slices.Sorted(maps.Keys(c.Gives)) {
		i := parent.Index(c.Gives[column])
		if i < 0 {
			return nil
		}
		fields = append(fields, schema.Field{Name: column, Type: parent.Fields[i].Type})
	}
	return schema.NewShape(c.Child, fields)
}

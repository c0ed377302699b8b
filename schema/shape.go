package schema

import (
	"slices"
	"strings"
	"sync"
)

// Field is one column of a Shape.
type Field struct {
	Name    string
	Type    Type
	Primary bool // it is part of the table's primary key
}

// Shape lists the columns that a Row holds, in table order. It never changes,
// so what is worked out from it can be remembered under its address.
type Shape struct {
	Table  TableName
	Fields []Field
	names  [][]byte // shared by every hash of the shape
	labels []string // `"name":` for each field
	leads  []lead   // for each field

	variants *variants
}

// lead is a label with the brace or comma before it. If it is short, its fixed
// array lets it be written with one store.
type lead struct {
	short [16]byte
	text  string
}

// NewShape returns the shape of rows that hold the given fields.
func NewShape(table TableName, fields []Field) *Shape {
	s := &Shape{Table: table, Fields: fields, labels: make([]string, len(fields)), leads: make([]lead, len(fields)), variants: new(variants)}
	opener := "{"
	for i, f := range fields {
		s.names = append(s.names, slices.Clip([]byte(f.Name)))
		s.labels[i] = string(AppendString(nil, s.names[i])) + ":"
		s.leads[i].text, opener = opener+s.labels[i], ","
		copy(s.leads[i].short[:], s.leads[i].text)
	}
	return s
}

// Index finds a field as MySQL does, ignoring case. It returns -1 if there is none.
func (s *Shape) Index(column string) int {
	return slices.IndexFunc(s.Fields, func(f Field) bool { return strings.EqualFold(f.Name, column) })
}

// Select returns the indexes of the fields that keep accepts.
func (s *Shape) Select(keep func(Field) bool) []int {
	indexes := make([]int, 0, len(s.Fields))
	for i, f := range s.Fields {
		if keep(f) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// maxVariants bounds what a shape remembers, as each set of its JSON columns can have a variant.
const maxVariants = 256

// variants holds the shapes that differ from one only by JSONNull. They all share it.
type variants struct {
	mu     sync.Mutex
	shapes map[variant]*Shape
}

type variant struct {
	of    *Shape
	field int
}

// withJSONNull returns the shape in which a field has that type.
func (s *Shape) withJSONNull(field int) *Shape {
	v, key := s.variants, variant{s, field}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.shapes[key] == nil {
		if v.shapes == nil || len(v.shapes) >= maxVariants {
			v.shapes = map[variant]*Shape{}
		}
		other := *s
		other.Fields = slices.Clone(s.Fields)
		other.Fields[field].Type = JSONNull
		v.shapes[key] = &other
	}
	return v.shapes[key]
}

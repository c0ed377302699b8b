package schema

import (
	"bytes"
	"slices"
	"strings"

	"github.com/go-faster/jx"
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
}

// lead is a label with the brace or comma before it. If it is short, its fixed
// array lets it be written with one store.
type lead struct {
	short [16]byte
	text  string
}

// NewShape returns the shape of rows that hold the given fields.
func NewShape(table TableName, fields []Field) *Shape {
	s := &Shape{Table: table, Fields: fields, labels: make([]string, len(fields)), leads: make([]lead, len(fields))}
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

// Row is a rendered row: one compact JSON object, and where each value ends in it.
// The zero Row stands for no row.
type Row struct {
	Shape *Shape
	JSON  []byte
	ends  []uint32
}

// Exists reports whether r is a row at all.
func (r Row) Exists() bool { return r.Shape != nil }

// Value returns the JSON of field i.
func (r Row) Value(i int) []byte {
	return r.JSON[r.start(i)+len(r.Shape.labels[i]) : r.ends[i]]
}

// start is where field i's label begins: after the brace, or after a comma.
func (r Row) start(i int) int {
	if i == 0 {
		return 1
	}
	return int(r.ends[i-1]) + 1
}

// IsNull reports whether field i is NULL. A JSON column holding null counts as NULL.
func (r Row) IsNull(i int) bool { return r.Value(i)[0] == 'n' }

// Text returns field i without JSON's quoting, as a hash holds it. A JSON column
// keeps its quotes, or the string "1" and the number 1 would be the same. The
// result may share r's memory.
func (r Row) Text(i int) []byte {
	text, escaped := unquote(r.Value(i), r.Shape.Fields[i].Type)
	if escaped {
		return appendUnescaped(make([]byte, 0, len(text)), text)
	}
	return text
}

// unquote returns a value's text, or else the value, if it has escapes that appendUnescaped must undo.
func unquote(value []byte, kind Type) (text []byte, escaped bool) {
	switch {
	case value[0] != '"' || kind == JSON:
		return value, false
	case bytes.IndexByte(value, '\\') < 0:
		return value[1 : len(value)-1], false
	}
	return value, true
}

func appendUnescaped(dst, quoted []byte) []byte {
	decoder := jx.GetDecoder()
	defer jx.PutDecoder(decoder)
	decoder.ResetBytes(quoted)
	dst, _ = decoder.StrAppend(dst) // a Row holds only valid JSON
	return dst
}

// AppendObject appends an object of the given fields alone.
func (r Row) AppendObject(dst []byte, fields []int) []byte {
	dst = append(dst, '{')
	for n, i := range fields {
		if n > 0 {
			dst = append(dst, ',')
		}
		dst = append(dst, r.JSON[r.start(i):r.ends[i]]...)
	}
	return append(dst, '}')
}

// Parse indexes an object that was rendered in this shape, without copying it.
// It reports false if the object has other fields or is malformed.
func (s *Shape) Parse(arena *Arena, object []byte) (Row, bool) {
	row, ok := s.ParsePrefix(arena, object)
	return row, ok && len(row.JSON) == len(object)
}

// ParsePrefix is Parse for an object that other text may follow.
func (s *Shape) ParsePrefix(arena *Arena, object []byte) (Row, bool) {
	ends := arena.takeEnds(len(s.Fields))
	decoder := jx.GetDecoder()
	defer jx.PutDecoder(decoder)
	at, opener := 0, byte('{')
	for i, label := range s.labels {
		value := at + 1 + len(label)
		if value >= len(object) || object[at] != opener || string(object[at+1:value]) != label || object[value] <= ' ' {
			return Row{}, false
		}
		decoder.ResetBytes(object[value:])
		raw, err := decoder.Raw()
		if err != nil {
			return Row{}, false
		}
		at, opener = value+len(raw), ','
		ends[i] = uint32(at)
	}
	closer := "}"
	if len(s.labels) == 0 {
		closer = "{}"
	}
	if !bytes.HasPrefix(object[at:], []byte(closer)) {
		return Row{}, false
	}
	end := at + len(closer)
	return Row{Shape: s, JSON: object[:end:end], ends: ends}, true
}

package schema

import (
	"bytes"

	"github.com/go-faster/jx"
)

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

// IsNull reports whether field i is NULL, or has the type JSONNull.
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

package cache

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/go-faster/jx"
)

// decoder reads the next JSON value into v, which is zero and can be set.
type decoder func(d *jx.Decoder, v reflect.Value) error

// valueDecoder returns the decoder of a whole value: a row, or a list of rows or of columns.
func valueDecoder(t reflect.Type) decoder {
	if !isSpecial(t) {
		switch t.Kind() {
		case reflect.Struct:
			return rowDecoder(t)
		case reflect.Pointer:
			return pointerDecoder(t, valueDecoder(t.Elem()))
		case reflect.Slice:
			if t.Elem().Kind() != reflect.Uint8 && t.Elem() != t {
				return listDecoder(valueDecoder(t.Elem()))
			}
		}
	}
	return columnDecoder(t)
}

// isSpecial reports whether a type has its own way to be decoded.
func isSpecial(t reflect.Type) bool {
	return slices.ContainsFunc([]reflect.Type{reflect.TypeFor[json.Unmarshaler](), scannerType}, reflect.PointerTo(t).Implements)
}

func pointerDecoder(t reflect.Type, decode decoder) decoder {
	return func(d *jx.Decoder, v reflect.Value) error {
		if d.Next() == jx.Null {
			return d.Null()
		}
		v.Set(reflect.New(t.Elem()))
		return decode(d, v.Elem())
	}
}

func listDecoder(decode decoder) decoder {
	return func(d *jx.Decoder, v reflect.Value) error {
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
		return d.Arr(func(d *jx.Decoder) error {
			v.Grow(1)
			v.SetLen(v.Len() + 1)
			return decode(d, v.Index(v.Len()-1))
		})
	}
}

type field struct {
	index  []int
	decode decoder
}

// fieldFinder returns a function that gives a column's field in a struct, or nil.
func fieldFinder(t reflect.Type) func(column []byte) *field {
	exact, loose := map[string]*field{}, map[string]*field{}
	fields := reflect.VisibleFields(t)
	slices.SortStableFunc(fields, func(a, b reflect.StructField) int { return len(b.Index) - len(a.Index) }) // the outermost wins
	for _, f := range fields {
		if name, ok := columnOf(t, f); ok {
			exact[name] = &field{f.Index, columnDecoder(f.Type)}
			loose[string(fold(nil, []byte(name)))] = exact[name]
		}
	}
	return func(column []byte) *field {
		if f := exact[string(column)]; f != nil {
			return f
		}
		var room [64]byte
		return loose[string(fold(room[:0], column))]
	}
}

func rowDecoder(t reflect.Type) decoder {
	find := fieldFinder(t)
	return func(d *jx.Decoder, v reflect.Value) error {
		return d.ObjBytes(func(d *jx.Decoder, column []byte) error {
			f := find(column)
			if f == nil {
				return d.Skip()
			}
			target := v
			for _, i := range f.index {
				if target.Kind() == reflect.Pointer { // embedded
					if target.IsNil() {
						target.Set(reflect.New(target.Type().Elem()))
					}
					target = target.Elem()
				}
				target = target.Field(i)
			}
			if err := f.decode(d, target); err != nil {
				return fmt.Errorf("column %s: %w", column, err)
			}
			return nil
		})
	}
}

// columnOf returns the name of the column that a field takes, if it takes one.
func columnOf(t reflect.Type, f reflect.StructField) (string, bool) {
	tag := func(f reflect.StructField) string {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		return name
	}
	for depth := 1; depth < len(f.Index); depth++ {
		if outer := t.FieldByIndex(f.Index[:depth]); tag(outer) != "" || outer.Type.Kind() == reflect.Pointer && !outer.IsExported() {
			return "", false
		}
	}
	if name := tag(f); name != "" {
		return name, f.IsExported() && f.Tag.Get("json") != "-"
	}
	return f.Name, f.IsExported() && !f.Anonymous
}

// fold drops what sets created_at apart from CreatedAt.
func fold(dst, name []byte) []byte {
	for _, c := range name {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		if c != '_' {
			dst = append(dst, c)
		}
	}
	return dst
}

package cache

import (
	"reflect"
	"slices"
)

// cloner replaces whatever v refers to with copies, so that v shares nothing mutable with the value that it was assigned from.
type cloner func(v reflect.Value)

// clonerOf returns a nil cloner for a type that refers to nothing mutable. It reports
// false for one that it cannot copy, whose values must be decoded for each caller.
func clonerOf(t reflect.Type, within []reflect.Type) (cloner, bool) {
	if t == timeType { // its location never changes
		return nil, true
	} else if slices.Contains(within, t) {
		return nil, false
	}
	within = append(within, t)
	switch t.Kind() {
	case reflect.Struct:
		return structCloner(t, within)
	case reflect.Array:
		element, ok := clonerOf(t.Elem(), within)
		return nil, ok && element == nil
	case reflect.Pointer:
		element, ok := clonerOf(t.Elem(), within)
		return func(v reflect.Value) {
			if !v.IsNil() {
				own := reflect.New(t.Elem())
				own.Elem().Set(v.Elem())
				if v.Set(own); element != nil {
					element(own.Elem())
				}
			}
		}, ok
	case reflect.Slice:
		element, ok := clonerOf(t.Elem(), within)
		return func(v reflect.Value) {
			if !v.IsNil() {
				own := reflect.MakeSlice(t, v.Len(), v.Len())
				reflect.Copy(own, v)
				v.Set(own)
				for i := 0; element != nil && i < own.Len(); i++ {
					element(own.Index(i))
				}
			}
		}, ok
	case reflect.Map, reflect.Interface, reflect.Chan, reflect.Func, reflect.UnsafePointer:
		return nil, false
	}
	return nil, true
}

func structCloner(t reflect.Type, within []reflect.Type) (cloner, bool) {
	var indexes []int
	var cloners []cloner
	for i := range t.NumField() {
		f := t.Field(i)
		clone, ok := clonerOf(f.Type, within)
		if !ok || clone != nil && !f.IsExported() && (!f.Anonymous || f.Type.Kind() != reflect.Struct) {
			return nil, false
		} else if clone != nil {
			indexes, cloners = append(indexes, i), append(cloners, clone)
		}
	}
	if cloners == nil {
		return nil, true
	}
	return func(v reflect.Value) {
		for n, i := range indexes {
			cloners[n](v.Field(i))
		}
	}, true
}

package cache

import (
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/cachesync/cachesync/schema"
)

// encoder returns a value as the JSON object that a write takes.
type encoder func(v reflect.Value, shape *schema.Shape) ([]byte, error)

// rowEncoder undoes valueDecoder.
func rowEncoder(t reflect.Type) encoder {
	switch {
	case t.Kind() == reflect.Pointer:
		encode := rowEncoder(t.Elem())
		return func(v reflect.Value, shape *schema.Shape) ([]byte, error) {
			if v.IsNil() {
				return nil, fmt.Errorf("%w: the row is nil", ErrInvalid)
			}
			return encode(v.Elem(), shape)
		}
	case t.Kind() == reflect.Struct && !isSpecial(t):
		return structEncoder(fieldFinder(t))
	}
	return func(v reflect.Value, shape *schema.Shape) ([]byte, error) {
		switch value := v.Interface().(type) {
		case string:
			return []byte(value), nil
		case []byte:
			return value, nil
		case map[string]any:
			return encodeColumns(value, shape)
		default:
			return json.Marshal(value)
		}
	}
}

func structEncoder(find func(column []byte) *field) encoder {
	return func(v reflect.Value, shape *schema.Shape) ([]byte, error) {
		columns := map[string]any{}
		for _, column := range shape.Fields {
			if f := find([]byte(column.Name)); f != nil {
				if value, err := v.FieldByIndexErr(f.index); err == nil { // else it is behind a nil embedded pointer
					columns[column.Name] = value.Addr().Interface()
					if value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface {
						columns[column.Name] = value.Interface()
					}
				}
			}
		}
		return encodeColumns(columns, shape)
	}
}

func isJSON(shape *schema.Shape, column string) bool {
	i := shape.Index(column)
	return i >= 0 && shape.Fields[i].Type == schema.JSON
}

func encodeColumns(columns map[string]any, shape *schema.Shape) ([]byte, error) {
	object := make(map[string]json.RawMessage, len(columns))
	for name, value := range columns {
		var err error
		if object[name], err = encodeColumn(value, isJSON(shape, name)); err != nil { // the cause could quote the value
			return nil, fmt.Errorf("%w: the %T for column %s cannot be encoded", ErrInvalid, value, name)
		}
	}
	return json.Marshal(object)
}

// encodeColumn undoes columnDecoder. A string that holds JSON goes into a JSON column as that.
func encodeColumn(value any, toJSON bool) (encoded []byte, err error) {
	v := reflect.ValueOf(value)
	if v.Kind() == reflect.Pointer && v.IsNil() {
		return []byte("null"), nil
	}
	_, marshals := value.(json.Marshaler)
	if valuer, ok := value.(driver.Valuer); ok && !marshals {
		if value, err = valuer.Value(); err != nil {
			return nil, err
		}
		if text, ok := value.([]byte); ok && toJSON {
			value = string(text)
		}
		v = reflect.ValueOf(value)
	}
	if v = reflect.Indirect(v); toJSON && !marshals && v.Kind() == reflect.String && json.Valid([]byte(v.String())) {
		return []byte(v.String()), nil
	}
	return json.Marshal(value)
}

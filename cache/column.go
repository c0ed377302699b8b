package cache

import (
	"database/sql"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/go-faster/jx"
)

var (
	timeType    = reflect.TypeFor[time.Time]()
	scannerType = reflect.TypeFor[sql.Scanner]()
)

// columnDecoder returns the decoder of one column. Its errors never quote the value.
func columnDecoder(t reflect.Type) decoder {
	switch pointer := reflect.PointerTo(t); {
	case t == timeType:
		return textDecoder(func(text string, v reflect.Value) (err error) {
			*v.Addr().Interface().(*time.Time), err = parseTime(text)
			return err
		})
	case t.Kind() == reflect.Pointer:
		return pointerDecoder(t, columnDecoder(t.Elem()))
	case pointer.Implements(reflect.TypeFor[json.Unmarshaler]()):
		return decodeJSON
	case pointer.Implements(scannerType) && t.Kind() == reflect.Struct && t.NumField() == 2 && t.PkgPath() == "database/sql":
		return nullDecoder(columnDecoder(t.Field(0).Type))
	case pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return textDecoder(func(text string, v reflect.Value) error {
			return v.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(text))
		})
	case pointer.Implements(scannerType):
		return textDecoder(func(text string, v reflect.Value) error { return v.Addr().Interface().(sql.Scanner).Scan([]byte(text)) })
	}
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.String:
		return textDecoder(func(text string, v reflect.Value) error {
			v.SetString(strings.Clone(text))
			return nil
		})
	case t.Kind() == reflect.Bool: // BOOL is TINYINT(1), and any number but 0 is true
		return textDecoder(func(text string, v reflect.Value) error {
			n, err := strconv.ParseInt(text, 10, 64)
			if v.SetBool(n != 0 || text == "true"); text == "true" || text == "false" {
				return nil
			}
			return err
		})
	case zero.CanInt():
		return textDecoder(func(text string, v reflect.Value) error {
			n, err := strconv.ParseInt(text, 10, t.Bits())
			v.SetInt(n)
			return err
		})
	case zero.CanUint():
		return textDecoder(func(text string, v reflect.Value) error {
			n, err := strconv.ParseUint(text, 10, t.Bits())
			v.SetUint(n)
			return err
		})
	case zero.CanFloat():
		return textDecoder(func(text string, v reflect.Value) error {
			n, err := strconv.ParseFloat(text, t.Bits())
			v.SetFloat(n)
			return err
		})
	}
	return decodeJSON
}

// textDecoder gives set a column's text, quoted or not, so that a DECIMAL fits a float64
// and a number a string. The text is good only during the call. NULL leaves the field zero.
func textDecoder(set func(text string, v reflect.Value) error) decoder {
	return func(d *jx.Decoder, v reflect.Value) (err error) {
		var text []byte
		switch d.Next() {
		case jx.Null:
			return d.Null()
		case jx.String:
			text, err = d.StrBytes()
		default:
			text, err = d.Raw()
		}
		if err == nil && set(unsafe.String(unsafe.SliceData(text), len(text)), v) != nil {
			return fmt.Errorf("its value does not fit %v", v.Type())
		}
		return err
	}
}

// nullDecoder is for sql.NullString and its kin: a value, and then Valid.
func nullDecoder(decode decoder) decoder {
	return func(d *jx.Decoder, v reflect.Value) error {
		if d.Next() == jx.Null {
			return d.Null()
		}
		v.Field(1).SetBool(true)
		return decode(d, v.Field(0))
	}
}

// decodeJSON is for JSON columns, for Base64 into []byte, and for types that decode themselves.
func decodeJSON(d *jx.Decoder, v reflect.Value) error {
	raw, err := d.Raw()
	if err != nil {
		return err
	}
	return unmarshal(raw, v.Addr().Interface())
}

// parseTime reads a DATE, a DATETIME or a TIMESTAMP. MySQL's zero date is Go's zero time.
func parseTime(text string) (time.Time, error) {
	switch {
	case strings.HasPrefix(text, "0000-00-00"):
		return time.Time{}, nil
	case len(text) <= len(time.DateOnly):
		return time.Parse(time.DateOnly, text)
	case text[len(time.DateOnly)] == ' ': // time.Parse is several times as fast on RFC 3339
		text = text[:len(time.DateOnly)] + "T" + text[len(time.DateOnly)+1:] + "Z"
	}
	return time.Parse(time.RFC3339, text)
}

package cache

import (
	"context"
	"database/sql/driver"
	"encoding/base64"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/cachesync/cachesync/internal/reader"
	"github.com/cachesync/cachesync/schema"
)

// Key is a key of several fields, for GetMany.
type Key []any

// spread turns a slice that is the only argument into its elements.
func spread(keys []any) []any {
	if len(keys) != 1 {
		return keys
	}
	list := reflect.ValueOf(keys[0])
	if _, one := keys[0].(Key); one || list.Kind() != reflect.Slice || list.Type().Elem().Kind() == reflect.Uint8 {
		return keys
	}
	keys = make([]any, list.Len())
	for i := range keys {
		keys[i] = list.Index(i).Interface()
	}
	return keys
}

// appendKey renders a key as the stream would from a row with those fields.
func appendKey(ctx context.Context, dst []byte, c *reader.Cache, fields []any) ([]byte, error) {
	keys, err := c.Keys(ctx)
	if err != nil {
		return nil, err
	}
	template, types := keys.Template(), keys.Types()
	if len(fields) != len(types) {
		if wanted := len(template.Fields()); len(fields) != wanted {
			return nil, fmt.Errorf("the key %s takes %d values, not %d", template, wanted, len(fields))
		}
		return dst, nil // no table exists yet, and no cache owns the empty key
	}
	dst = append(dst, template.Prefix()...)
	for i, field := range fields {
		start := len(dst)
		switch field := field.(type) {
		case int:
			dst = strconv.AppendInt(dst, int64(field), 10)
		case int64:
			dst = strconv.AppendInt(dst, field, 10)
		case uint64:
			dst = strconv.AppendUint(dst, field, 10)
		case string:
			dst = appendText(dst, field, types[i])
		default:
			text, err := fieldText(ctx, c, template.Fields()[i], types[i], field)
			if err != nil {
				return nil, err
			}
			dst = appendText(dst, text, types[i])
		}
		dst = keys.FinishField(dst, start, i)
	}
	return dst, nil
}

func appendText(dst []byte, text string, kind schema.Type) []byte {
	if kind == schema.Binary {
		return base64.StdEncoding.AppendEncode(dst, []byte(text))
	}
	return append(dst, text...)
}

// fieldText takes what database/sql takes as an argument.
func fieldText(ctx context.Context, c *reader.Cache, name string, kind schema.Type, field any) (string, error) {
	switch v := reflect.ValueOf(field); {
	case kind == schema.Binary && v.Kind() == reflect.Array && v.Type().Elem().Kind() == reflect.Uint8: // a UUID
		raw := make([]byte, v.Len())
		reflect.Copy(reflect.ValueOf(raw), v)
		return string(raw), nil
	case v.Kind() == reflect.Float32:
		text, _ := schema.AppendFloat(nil, v.Float(), 32)
		return string(text), nil
	case v.CanUint():
		if _, own := field.(driver.Valuer); !own { // database/sql refuses the upper half
			return strconv.FormatUint(v.Uint(), 10), nil
		}
	}
	value, _ := driver.DefaultParameterConverter.ConvertValue(field)
	switch value := value.(type) {
	case int64:
		return strconv.FormatInt(value, 10), nil
	case string:
		return value, nil
	case []byte:
		return string(value), nil
	case bool:
		return map[bool]string{false: "0", true: "1"}[value], nil
	case float64:
		if kind != schema.Decimal {
			text, _ := schema.AppendFloat(nil, value, 64)
			return string(text), nil
		}
	case time.Time:
		return timeText(ctx, c, name, kind, value)
	}
	return "", fmt.Errorf("key field %s cannot be given as %T; give an integer, a time.Time, or its text as a string or a []byte", name, field)
}

func timeText(ctx context.Context, c *reader.Cache, name string, kind schema.Type, t time.Time) (string, error) {
	if kind == schema.Date {
		return t.Format(time.DateOnly), nil
	}
	binding, err := c.Binding(ctx)
	if err != nil {
		return "", err
	}
	i := slices.Index(binding.Keys.Template().Fields(), name)
	if (kind == schema.DateTime || kind == schema.Timestamp) && i < len(binding.KeyScales) {
		fraction := ""
		if scale := binding.KeyScales[i]; scale > 0 {
			fraction = ".000000"[:1+scale]
		}
		if kind == schema.Timestamp {
			return t.UTC().Format("2006-01-02T15:04:05" + fraction + "Z"), nil
		}
		return t.UTC().Format(time.DateTime + fraction), nil
	}
	return "", fmt.Errorf("key field %s is not a date column of the cache's table; give its text as a string", name)
}

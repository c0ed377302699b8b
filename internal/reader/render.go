package reader

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-faster/jx"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/schema"
)

// ErrNoColumns says that a cache's values are not rows.
var ErrNoColumns = errors.New("the cache's values are not rows, so they have no columns")

// JSON returns a value that exists as JSON, whichever format is stored: a row as the json format has it, or a collection as an array.
func (c *Cache) JSON(ctx context.Context, value schema.Value) (object []byte, err error) {
	if value.JSON != nil {
		return value.JSON, nil
	}
	err = c.withShape(ctx, func(shape *schema.Shape) (fits bool) {
		if c.Config.Format.IsCollection() {
			object, fits = arrayOf(shape, c.Config.Format, value.Items)
		} else {
			object, fits = objectOf(shape, value.Items)
		}
		return fits
	})
	return object, err
}

// Columns returns a row that exists as the hash format has it: a name and a text for each column that is not NULL.
func (c *Cache) Columns(ctx context.Context, value schema.Value) (pairs [][]byte, err error) {
	if c.Config.Format == config.Hash {
		return value.Items, nil
	} else if c.Config.Format != config.JSON || c.Config.Query != "" {
		return nil, ErrNoColumns
	}
	err = c.withShape(ctx, func(shape *schema.Shape) (fits bool) {
		pairs, fits = pairsOf(shape, value.JSON)
		return fits
	})
	return pairs, err
}

// withShape calls render with the table's shape, and with a newer one if the value does
// not fit. A value can also be older than the table, so the second outcome stands.
func (c *Cache) withShape(ctx context.Context, render func(*schema.Shape) (fits bool)) error {
	binding, err := c.Binding(ctx)
	if err != nil || render(binding.Shape) {
		return err
	}
	if binding, err = c.bindingSince(ctx, c.reader.now()-probeEvery); err != nil {
		return fmt.Errorf("a value of cache %s does not fit its table: %w", c.Config.Name, err)
	}
	render(binding.Shape)
	return nil
}

// objectOf renders a hash. Whatever does not fit the shape becomes a string, so the result is always JSON.
func objectOf(shape *schema.Shape, pairs [][]byte) (object []byte, fits bool) {
	object, fits = append(make([]byte, 0, schema.Value{Items: pairs}.Size()+16*len(shape.Fields)), '{'), true
	add := func(name, text []byte, kind schema.Type) {
		if len(object) > 1 {
			object = append(object, ',')
		}
		object = append(schema.AppendString(object, name), ':')
		var ok bool
		object, ok = appendText(object, text, kind)
		fits = fits && ok
	}
	// Redis keeps a small hash in the order of its table, and a large one in none.
	texts, at := map[string][]byte{}, 0
	for i := 0; i < len(shape.Fields) && at < len(pairs); i++ {
		if string(pairs[at]) == shape.Fields[i].Name {
			at += 2
		}
	}
	if at < len(pairs) {
		for at = 0; at < len(pairs); at += 2 {
			texts[string(pairs[at])] = pairs[at+1]
		}
	} else {
		at = 0
	}
	for _, field := range shape.Fields {
		text := texts[field.Name]
		if delete(texts, field.Name); at < len(pairs) && string(pairs[at]) == field.Name {
			text, at = pairs[at+1], at+2
		}
		add([]byte(field.Name), text, field.Type)
	}
	for name, text := range texts {
		add([]byte(name), text, schema.Text)
	}
	return append(object, '}'), fits && len(texts) == 0
}

// appendText undoes Row.Text. Text that is no value of the type becomes a string.
func appendText(dst, text []byte, kind schema.Type) (_ []byte, fits bool) {
	bare := kind == schema.Integer || kind == schema.Float || kind == schema.JSON
	switch {
	case text == nil:
		return append(dst, "null"...), true
	case bare && jx.Valid(text):
		return append(dst, text...), true
	}
	return schema.AppendString(dst, text), !bare
}

// pairsOf takes an object apart. The shape says only which columns are JSON, and so keep their quotes.
func pairsOf(shape *schema.Shape, object []byte) (pairs [][]byte, fits bool) {
	pairs, fits = make([][]byte, 0, 2*len(shape.Fields)), true
	next := 0
	err := jx.DecodeBytes(object).ObjBytes(func(d *jx.Decoder, name []byte) (err error) {
		if next >= len(shape.Fields) || shape.Fields[next].Name != string(name) {
			next = shape.Index(string(name))
		}
		var text []byte
		switch fits = fits && next >= 0; {
		case d.Next() == jx.Null:
			err = d.Null()
		case d.Next() == jx.String && (next < 0 || shape.Fields[next].Type != schema.JSON):
			text, err = d.StrBytes()
			pairs = append(pairs, name, text)
		default:
			text, err = d.Raw()
			pairs = append(pairs, name, text)
		}
		next++
		return err
	})
	return pairs, fits && err == nil
}

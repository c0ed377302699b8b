package cache

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/go-faster/jx"

	"github.com/cachesync/cachesync/internal/reader"
)

// encoded has a loader give what is stored.
func encoded[T any](loader func(context.Context) (T, error)) reader.FetchFunc {
	return func(ctx context.Context) ([]byte, error) {
		value, err := loader(ctx)
		if errors.Is(err, ErrNotFound) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		switch text := any(&value).(type) {
		case *string:
			return append([]byte{}, *text...), nil
		case *[]byte:
			return append([]byte{}, *text...), nil
		}
		return json.Marshal(&value)
	}
}

// decodeInto fills what target points to, which shares no memory with text afterwards.
func decodeInto(target any, text []byte, decodeRow decoder, applications bool) error {
	switch target := target.(type) {
	case *string:
		*target = string(text)
		return nil
	case *[]byte:
		*target = bytes.Clone(text)
		return nil
	}
	if applications {
		return unmarshal(text, target)
	}
	d := jx.GetDecoder()
	defer jx.PutDecoder(d)
	d.ResetBytes(text)
	return decodeRow(d, reflect.ValueOf(target).Elem())
}

// unmarshal is json.Unmarshal, but keeps every digit of a number that goes into an interface, and quotes no value in an error.
func unmarshal(text []byte, target any) error {
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	err := d.Decode(target)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("the value at %q does not fit %v", "."+mismatch.Field, mismatch.Type)
	}
	return err
}

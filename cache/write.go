package cache

import (
	"context"
	"reflect"
	"strconv"

	"github.com/cachesync/cachesync/internal/write"
)

// After any of these, and after ErrNotFound, a write was not made. After another error it may have been: see Once.
var (
	// ErrInvalid says that the table or the configuration does not allow a write.
	ErrInvalid = write.ErrInvalid

	// ErrBelowMin says that a write would take a column below its `min`.
	ErrBelowMin = write.ErrBelowMin

	// ErrFull says that the write-behind buffer has reached buffer.max_size, or that its disk is full.
	ErrFull = write.ErrFull

	// ErrUnavailable says that MySQL or the buffer's owner was needed, and did not answer.
	ErrUnavailable = write.ErrUnavailable
)

type onceKey struct{}

// Once returns a context for a write that is safe to repeat. A second write to the same
// key under the same id gets the first one's answer, and is not made.
func Once(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, onceKey{}, id)
}

// Set inserts the row with a key, or sets the columns that T has fields for. A field for a
// column of the key must agree with the key. The cache needs `write:`.
func (c *Cache[T]) Set(ctx context.Context, row T, key ...any) error {
	return c.writeRow(ctx, write.Set, c.encode, reflect.ValueOf(&row).Elem(), key)
}

// Update sets columns of a row that exists, or returns ErrNotFound. nil sets a column to NULL.
func (c *Cache[T]) Update(ctx context.Context, columns map[string]any, key ...any) error {
	return c.writeRow(ctx, write.Patch, rowEncoder(reflect.TypeOf(columns)), reflect.ValueOf(columns), key)
}

// Increment adds to an integer column of a row that exists, atomically, and returns the new value.
func (c *Cache[T]) Increment(ctx context.Context, column string, by int64, key ...any) (int64, error) {
	return c.write(ctx, write.HIncrBy, key, column, strconv.FormatInt(by, 10))
}

// Delete deletes the row with a key, and reports whether there was one. The cache needs `deletes: true`.
func (c *Cache[T]) Delete(ctx context.Context, key ...any) (bool, error) {
	deleted, err := c.write(ctx, write.Del, key)
	return deleted > 0, err
}

// Flush returns once every write that was acknowledged before the call is in MySQL, or parked.
func (c *Client) Flush(ctx context.Context) error { return c.writes.Flush(ctx) }

func (c *Cache[T]) writeRow(ctx context.Context, command write.Command, encode encoder, row reflect.Value, key []any) error {
	binding, err := c.raw.Binding(ctx)
	if err != nil {
		return write.Unavailable(err)
	}
	object, err := encode(row, binding.Shape)
	if err == nil {
		_, err = c.write(ctx, command, key, string(object))
	}
	return err
}

func (c *Cache[T]) write(ctx context.Context, command write.Command, fields []any, args ...string) (int64, error) {
	key, err := appendKey(ctx, nil, c.raw, fields)
	if err != nil {
		return 0, err
	}
	id, _ := ctx.Value(onceKey{}).(string)
	result := c.writes.Write(ctx, []write.Request{{Cache: c.raw.Config, Key: string(key), Command: command, Args: args, ID: id}})[0]
	return result.N, result.Err
}

package cache

import (
	"context"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/local"
	"github.com/cachesync/cachesync/internal/reader"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/internal/write"
	"github.com/cachesync/cachesync/schema"
)

// Cache reads one cache as values of type T. Each call returns a value of its own,
// which the caller may change. It is safe for concurrent use.
type Cache[T any] struct {
	raw    *reader.Cache
	writes *write.Router
	decode decoder
	encode encoder

	copyable bool   // a decoded value can be kept, and copied for each caller
	unshare  cloner // nil if assignment is such a copy
}

// Scored is a member of a zset, with its score. They come in Redis's order, the lowest score first.
type Scored[M any] struct {
	Member M
	Score  float64
}

// For returns the cache of that name. It does no I/O.
//
// T is most often a struct. A column goes to the field with its name in a json tag, or
// else to the field that it matches but for case and underscores; others are skipped.
// Dates decode into time.Time, in UTC, and NULL leaves a field zero, so use a pointer or
// a sql.Null type to tell it apart. A string or a []byte as T takes the text as it is.
//
// For a query cache T is a slice: of rows for json, of members for list and set, and of
// Scored for zset. A result with no rows is an empty slice, not ErrNotFound.
func For[T any](c *Client, name string) (*Cache[T], error) {
	raw := c.reader.Cache(name)
	if raw == nil {
		names := make([]string, len(c.config.Caches))
		for i, cache := range c.config.Caches {
			names[i] = cache.Name
		}
		return nil, fmt.Errorf("%s has no cache named %q; the nearest name is %q", c.config.File, name, schema.Nearest(name, names))
	}
	typed := &Cache[T]{raw: raw, writes: c.writes, encode: rowEncoder(reflect.TypeFor[T]()), decode: valueDecoder(reflect.TypeFor[T]())}
	typed.unshare, typed.copyable = clonerOf(reflect.TypeFor[T](), nil)
	return typed, nil
}

// Get returns the row with a key, or ErrNotFound. key is a value for each field of the
// cache's key template, in order: an integer, a string, a []byte, a time.Time.
func (c *Cache[T]) Get(ctx context.Context, key ...any) (T, error) { return c.read(ctx, nil, key) }

// Fetch is cache-aside: on a miss it calls loader, under the lease and the load limit
// that Get's own loads have. Callers share a call; if it fails, only its caller gets
// the error and the next tries its own loader. With refresh_after, a loader may also
// run in the background, after Fetch has returned.
//
// The loader must read the server that the daemon captures, not a replica, and not in
// a transaction that began earlier. Its value is stored by encoding/json: at the key in
// an opaque cache, and in any other beside the key, which only ever holds the row.
func (c *Cache[T]) Fetch(ctx context.Context, loader func(context.Context) (T, error), key ...any) (T, error) {
	return c.read(ctx, loader, key)
}

func (c *Cache[T]) read(ctx context.Context, loader func(context.Context) (T, error), fields []any) (value T, err error) {
	var room [128]byte // so that a local hit allocates nothing
	key, err := appendKey(ctx, room[:0], c.raw, fields)
	if err != nil {
		return value, err
	}
	if entry := c.raw.Hit(unsafe.String(unsafe.SliceData(key), len(key)), loader != nil); entry != nil {
		return c.ofEntry(ctx, entry)
	}
	var stored schema.Value
	var fetched bool
	if loader == nil {
		stored, err = c.raw.GetPastLocal(ctx, string(key))
	} else {
		stored, fetched, err = c.raw.Fetch(ctx, string(key), encoded(loader))
	}
	if err != nil {
		return value, err
	}
	return c.of(ctx, stored, fetched)
}

// GetMany returns a row for each key, or nil where there is none. It takes one round
// trip and few queries, and fails as a whole. A key of several fields is a Key. A slice
// of keys, such as an []int64, may be given as the only argument.
func (c *Cache[T]) GetMany(ctx context.Context, keys ...any) ([]*T, error) {
	keys = spread(keys)
	texts := make([]string, len(keys))
	var key []byte
	for i := range keys {
		fields, several := keys[i].(Key)
		if !several {
			fields = keys[i : i+1]
		}
		var err error
		if key, err = appendKey(ctx, key[:0], c.raw, fields); err != nil {
			return nil, err
		}
		texts[i] = string(key)
	}
	stored, err := c.raw.GetMany(ctx, texts)
	if err != nil {
		return nil, err
	}
	rows := make([]*T, len(keys))
	for i := range rows {
		if stored[i].Exists() || c.raw.Config.Format.IsCollection() {
			row, err := c.of(ctx, stored[i], false)
			if err != nil {
				return nil, err
			}
			rows[i] = &row
		}
	}
	return rows, nil
}

// of decodes a value. What an application encoded, it decodes in the same way.
func (c *Cache[T]) of(ctx context.Context, stored schema.Value, fetched bool) (T, error) {
	var value, zero T
	if !stored.Exists() && (fetched || !c.raw.Config.Format.IsCollection()) {
		return zero, ErrNotFound
	}
	text, err := c.raw.JSON(ctx, stored)
	if err != nil {
		return zero, err
	}
	if err := decodeInto(&value, text, c.decode, fetched || c.raw.Config.Format == config.Opaque); err != nil {
		return zero, fmt.Errorf("decode a value of cache %s into %v: %w", c.raw.Config.Name, reflect.TypeFor[T](), err)
	}
	return value, nil
}

// decoded is what a local entry was decoded to. A hash holds neither types nor NULLs, so that depends on the table.
type decoded[T any] struct {
	self  any // what the entry points to, here so that a hit fetches one block of memory
	value T
	under *source.Binding // nil unless the format is hash
}

// ofEntry decodes a local entry once, and from then on copies what that gave.
func (c *Cache[T]) ofEntry(ctx context.Context, entry *local.Entry) (value T, err error) {
	var binding *source.Binding
	if c.raw.Config.Format == config.Hash {
		if binding, err = c.raw.Binding(ctx); err != nil {
			return value, err
		}
	}
	keep := c.copyable
	if kept := entry.Decoded.Load(); kept != nil {
		earlier, ours := (*kept).(*decoded[T])
		if ours && earlier.under == binding {
			return c.copyOf(&earlier.value), nil
		}
		keep = ours // the first type to read an entry has it
	}
	if value, err = c.of(ctx, entry.Value, entry.Fetched); err == nil && keep {
		kept := &decoded[T]{value: c.copyOf(&value), under: binding}
		kept.self = kept
		entry.Decoded.Store(&kept.self)
	}
	return value, err
}

func (c *Cache[T]) copyOf(original *T) T {
	if c.unshare == nil {
		return *original
	}
	value := *original
	c.unshare(reflect.ValueOf(&value).Elem())
	return value
}

// Stats counts a cache's reads.
type Stats = reader.Stats

// Stats returns the counters since Open, which all of a client's views of one cache share.
func (c *Cache[T]) Stats() Stats { return c.raw.Stats() }

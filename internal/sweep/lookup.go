package sweep

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/schema"
	"github.com/cachesync/cachesync/sink"
)

// ErrNoCache says that no cache's template renders a key.
var ErrNoCache = errors.New("it is no cache's key")

// Lookup is one key as Redis and MySQL have it.
type Lookup struct {
	Key      string   `json:"key"`
	Cache    string   `json:"cache"`
	Redis    *Held    `json:"redis,omitempty"`  // nil if it could not be read
	MySQL    *Row     `json:"mysql,omitempty"`  // the same, or the cache is opaque
	Filter   string   `json:"filter,omitempty"` // its answer, if the cache has one
	Differs  Kind     `json:"differs,omitempty"`
	Problems []string `json:"problems,omitempty"`
}

// Held is what Redis has for a key.
type Held struct {
	Type  string   `json:"type"` // "none" if it is absent
	Value *string  `json:"value,omitempty"`
	Items []string `json:"items,omitempty"`       // of a hash: each field, and then its value
	TTL   float64  `json:"ttl_seconds,omitempty"` // 0 for none
	NoRow bool     `json:"no_such_row,omitempty"` // it is remembered as having no row
}

// Row is what MySQL has for a key.
type Row struct {
	Exists bool            `json:"exists"`
	Row    json.RawMessage `json:"row,omitempty"`
}

// rowOf shows a collection as the array of its items.
func rowOf(format config.Format, value schema.Value) *Row {
	if !format.IsCollection() {
		return &Row{Exists: value.Exists(), Row: value.JSON}
	}
	array := []byte{'['}
	for i, item := range value.Items {
		if i > 0 {
			array = append(array, ',')
		}
		array = schema.AppendString(array, item)
	}
	return &Row{Exists: true, Row: append(array, ']')}
}

// Look reads a key from both servers, or from the one that answers. It writes nothing.
func Look(ctx context.Context, d *deployment.Deployment, key string) (*Lookup, error) {
	r := recognise(ctx, d)
	i := slices.IndexFunc(r.targets, func(t *target) bool { return t.owns(key) })
	if i < 0 {
		if err := errors.Join(append(r.faults, r.mysqlErr)...); err != nil {
			return nil, fmt.Errorf("cannot tell which cache the key belongs to: %w", errors.Join(err, r.redisErr))
		}
		return nil, ErrNoCache
	}
	t := r.targets[i]
	found := &Lookup{Key: key, Cache: t.cache.Name}
	var stored sink.Stored
	if r.redisErr == nil {
		found.Redis, stored, r.redisErr = readHeld(ctx, d.Sink, t.cache.Format, key)
	}
	if r.redisErr == nil && t.cache.Filter != nil {
		found.Filter, r.redisErr = askFilter(ctx, d.Sink, t.cache.Name, key)
	}
	if t.binding != nil && t.cache.Format != config.Opaque {
		rows, err := t.binding.Load(ctx, []string{key})
		if r.mysqlErr = err; err == nil {
			r.mysqlErr = rows[0].Err
		}
		if r.mysqlErr == nil {
			found.MySQL = rowOf(t.cache.Format, rows[0])
			found.Differs = differs(t.cache.Format, stored, found.Redis != nil && found.Redis.NoRow, rows[0])
		}
	}
	for _, err := range []error{r.redisErr, r.mysqlErr, r.faults[i]} {
		if err != nil {
			found.Problems = append(found.Problems, err.Error())
		}
	}
	return found, nil
}

// askFilter gives the answer of the filter as it is now, without waiting for the stream.
func askFilter(ctx context.Context, redis *sink.Sink, cache, key string) (string, error) {
	state, err := redis.State(ctx)
	if err != nil {
		return "", err
	}
	f, _ := state.Filters(cache)
	if f == nil {
		return "not built", nil
	}
	switch denied, err := redis.Denies(ctx, f, []string{key}); {
	case err != nil:
		return "", err
	case denied[0]:
		return "does not exist", nil
	}
	return "may exist", nil
}

func readHeld(ctx context.Context, redis *sink.Sink, format config.Format, key string) (*Held, sink.Stored, error) {
	facts, err := redis.Describe(ctx, key)
	if err != nil {
		return nil, sink.Stored{}, err
	}
	stored, err := redis.Peek(ctx, format, []string{key})
	if err != nil {
		return nil, sink.Stored{}, err
	}
	held := &Held{Type: facts.Type, TTL: facts.TTL.Seconds(), NoRow: facts.NoRow}
	if facts.NoRow && format.IsCollection() {
		held.Items = []string{}
	}
	if value := stored[0].Value.JSON; value != nil {
		held.Value = new(string(value))
	}
	for _, item := range stored[0].Value.Items {
		held.Items = append(held.Items, string(item))
	}
	return held, stored[0], nil
}

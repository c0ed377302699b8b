package sink

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"unsafe"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/schema"
)

// Stored is what a key was found to hold.
type Stored struct {
	Value     schema.Value // zero if the key is absent, or of the wrong type
	WrongType bool         // it holds another Redis type than the cache's format
}

// Matches reports whether the key holds exactly a row's value.
func (s Stored) Matches(format config.Format, row schema.Value) bool {
	if s.WrongType || !row.Exists() {
		return false
	}
	if format.IsCollection() {
		return sameMembers(format, s.Value.Items, row.Items)
	}
	if format != config.Hash {
		return bytes.Equal(s.Value.JSON, row.JSON)
	}
	held := make(map[string][]byte, len(row.Items)/2)
	for i := 0; i < len(s.Value.Items); i += 2 {
		held[string(s.Value.Items[i])] = s.Value.Items[i+1]
	}
	for i := 0; i < len(row.Items); i += 2 {
		if text, ok := held[string(row.Items[i])]; !ok || !bytes.Equal(text, row.Items[i+1]) {
			return false
		}
	}
	return len(s.Value.Items) == len(row.Items)
}

func sameMembers(format config.Format, held, loaded [][]byte) bool {
	if format == config.Set {
		held, loaded = slices.SortedFunc(slices.Values(held), bytes.Compare), slices.SortedFunc(slices.Values(loaded), bytes.Compare)
	}
	for i := range min(len(held), len(loaded)) {
		isScore := format == config.ZSet && i%2 == 1
		if !bytes.Equal(held[i], loaded[i]) && (!isScore || schema.Score(held[i]) != schema.Score(loaded[i])) {
			return false
		}
	}
	return len(held) == len(loaded)
}

// Exists reports whether the key holds anything.
func (s Stored) Exists() bool { return s.WrongType || s.Value.Exists() }

// redisType is what TYPE says of a key of the format.
func redisType(format config.Format) string {
	if format == config.Hash || format.IsCollection() {
		return string(format)
	}
	return "string"
}

// readCommand returns the command that reads a whole value of the format.
func readCommand(format config.Format, key string) command {
	switch format {
	case config.Hash:
		return command{"hgetall", key}
	case config.List:
		return command{"lrange", key, 0, -1}
	case config.Set:
		return command{"smembers", key}
	case config.ZSet:
		return command{"zrange", key, 0, -1, "withscores"}
	default:
		return command{"get", key}
	}
}

// valueOf returns the value in a reply to readCommand. It shares the reply's memory.
func valueOf(reply any) (value schema.Value) {
	switch reply := reply.(type) {
	case string:
		value.JSON = bytesOf(reply)
	case []any:
		value.Items = slices.Grow(value.Items, len(reply))
		for _, item := range reply {
			text, _ := item.(string)
			value.Items = append(value.Items, bytesOf(text))
		}
	}
	return value
}

// bytesOf returns text's own bytes, which nobody may change. They are never nil.
func bytesOf(text string) []byte {
	if text == "" {
		return []byte{}
	}
	return unsafe.Slice(unsafe.StringData(text), len(text))
}

func isWrongType(err error) bool { return redis.HasErrorPrefix(err, "WRONGTYPE") }

// Peek reads keys as they are, with no regard for side keys or staleness.
func (s *Sink) Peek(ctx context.Context, format config.Format, keys []string) ([]Stored, error) {
	stored := make([]Stored, len(keys))
	// MGET costs a fraction of a command for each key, but cannot tell an absent key from one of another type.
	if s.cluster == nil && redisType(format) == "string" && len(keys) > 1 {
		values, err := s.client.MGet(ctx, keys...).Result()
		if err != nil {
			return nil, explain(err)
		}
		for i, value := range values {
			stored[i].Value = valueOf(value)
		}
	}
	replies := make([]*redis.Cmd, len(keys))
	pipe := s.client.Pipeline()
	for i, key := range keys {
		if !stored[i].Exists() {
			replies[i] = pipe.Do(ctx, readCommand(format, key)...)
		}
	}
	_, _ = pipe.Exec(ctx) // each reply holds its own error
	for i, reply := range replies {
		if reply == nil {
			continue
		}
		switch err := reply.Err(); {
		case isWrongType(err):
			stored[i].WrongType = true
		case err != nil && !errors.Is(err, redis.Nil):
			return nil, explain(err)
		}
		stored[i].Value = valueOf(reply.Val())
	}
	return stored, nil
}

// Delete removes keys of a cache and their side keys and copies, which is always safe.
func (s *Sink) Delete(ctx context.Context, cache *config.Definition, keys []string) error {
	// The side key goes first: a fill in between would otherwise outlive both.
	sides := make([]string, len(keys))
	for i, key := range keys {
		sides[i] = s.sideKey(key)
	}
	if err := s.unlink(ctx, sides); err != nil {
		return err
	}
	if err := s.unlink(ctx, keys); err != nil {
		return err
	}
	return s.DeleteCopies(ctx, cache, keys)
}

func (s *Sink) unlink(ctx context.Context, keys []string) error {
	return s.pipelined(ctx, func(pipe redis.Pipeliner) {
		if s.cluster == nil && len(keys) > 0 {
			pipe.Unlink(ctx, keys...)
			return
		}
		for _, key := range keys { // one at a time, as a command on several waits for a moving slot
			pipe.Unlink(ctx, key)
		}
	})
}

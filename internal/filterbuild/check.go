package filterbuild

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/await"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/sink"
)

var errNoFilter = errors.New("no filter is serving, so every read is let through")

// streamWait is how long a check waits for the stream.
const streamWait = 10 * time.Second

// Denied returns those of a cache's keys that its filter denies once it has every commit so far.
func Denied(ctx context.Context, src *source.Source, redis *sink.Sink, cache *config.Cache, keys []string) ([]string, error) {
	state, err := await.Briefly(ctx, src, redis, streamWait)
	if err != nil {
		return nil, fmt.Errorf("wait for the stream: %w", err)
	}
	f := state.Filter(state.Term.Server, &cache.Definition)
	if f == nil {
		return nil, errNoFilter
	}
	denies, err := redis.Denies(ctx, f, keys)
	var denied []string
	for i := range denies {
		if denies[i] {
			denied = append(denied, keys[i])
		}
	}
	return denied, err
}

// Findings is what Check found.
type Findings struct {
	Keys     int64    `json:"keys"`
	Denied   int64    `json:"denied"`
	Examples []string `json:"examples"` // the first of those
}

const (
	maxExamples = 20
	// A row that is deleted between the query and the lookup is rightly denied. It is not found again.
	confirmations = 3
)

// Check asks a cache's filter about every row of its table. Only a write that never reached the binlog can be denied.
func Check(ctx context.Context, src *source.Source, redis *sink.Sink, cache *config.Cache) (Findings, error) {
	found := Findings{Examples: []string{}}
	binding, err := Bind(ctx, src, cache.Definition)
	if err != nil {
		return found, err
	}
	err = walk(ctx, src, binding, func(r source.Range, chunk source.Chunk) (err error) {
		found.Keys += int64(len(chunk.Keys))
		suspects := chunk.Keys
		for range confirmations {
			if suspects, err = Denied(ctx, src, redis, cache, suspects); err != nil || len(suspects) == 0 {
				return err
			}
			if chunk, err = readChunk(ctx, src, binding, r); err != nil {
				return err
			}
			slices.Sort(chunk.Keys)
			suspects = slices.DeleteFunc(suspects, func(key string) bool {
				_, exists := slices.BinarySearch(chunk.Keys, key)
				return !exists
			})
		}
		found.Denied += int64(len(suspects))
		found.Examples = append(found.Examples, suspects[:min(len(suspects), maxExamples-len(found.Examples))]...)
		return nil
	})
	return found, err
}

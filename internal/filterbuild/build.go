package filterbuild

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/filters"
	"github.com/cachesync/cachesync/internal/await"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/sink"
)

const (
	leastCapacity = 4096
	maxSize       = 1 << 30 // a build holds the whole filter in memory
	chunkRows     = 10_000
)

// A filter is built with room for half as many keys again, and replaced before it reaches its error rate.
func capacityFor(keys uint64) uint64            { return max(leastCapacity, keys+keys/2) }
func isFull(l filters.Layout, keys uint64) bool { return keys > l.Capacity/10*9 }

// Bind binds a cache that has a filter. A *source.UnusableError says that it cannot have it.
func Bind(ctx context.Context, src *source.Source, def config.Definition) (*source.Binding, error) {
	binding, err := src.Bind(ctx, def)
	if err == nil && filters.Kind(def.Filter.Kind) == filters.Cuckoo && !binding.HasUniqueKeys() {
		return nil, &source.UnusableError{
			Problem: "a cuckoo filter needs key columns that are unique, and those of " + def.Name + " are not",
			Fix:     "use filter: bloom",
		}
	}
	return binding, err
}

// build gives a cache a new filter, and returns how many keys it found.
//
// No row is missed. One that had its key from before the filter was listed until
// the walk ended is met by the walk. Any other took its key in a change that feeds
// the filter, or in one that cannot be known row by row, which strikes the filter off.
func (k Keeper) build(ctx context.Context, term *checkpoint.Term, cache *checkpoint.Cache) (keys uint64, err error) {
	// A backlog's rows would be added twice, and its causes would spoil the build.
	if _, err := await.Stream(ctx, k.Source, k.Sink); err != nil {
		return 0, err
	}
	binding, err := Bind(ctx, k.Source, cache.Definition)
	if err != nil {
		return 0, err
	}
	if keys, err = k.Source.EstimateRows(ctx, binding); err != nil {
		return 0, err
	}
	for guessed := true; ; guessed = false {
		layout := filters.NewLayout(filters.Kind(cache.Filter.Kind), cache.Filter.ErrorRate, capacityFor(keys), rand.Uint64())
		if layout.Size() > maxSize {
			return 0, fmt.Errorf("a filter for %d rows would take over 1 GiB: raise its error_rate, or remove it", keys)
		}
		f, err := k.Sink.BeginFilter(ctx, term.Number, cache.Name, layout)
		if err != nil {
			return 0, err
		}
		table := filters.NewTable(layout)
		keys = 0
		err = walk(ctx, k.Source, binding, func(_ source.Range, chunk source.Chunk) error {
			for _, key := range chunk.Keys {
				table.Add(filters.HashOf(key))
			}
			keys += uint64(len(chunk.Keys))
			return k.Sink.CheckFilter(ctx, f)
		})
		if err != nil {
			return 0, err
		}
		if !guessed || !isFull(layout, keys) && layout.Capacity <= 2*capacityFor(keys) {
			return keys, k.finish(ctx, term, binding, f, table)
		}
	}
}

func (k Keeper) finish(ctx context.Context, term *checkpoint.Term, walked *source.Binding, f *sink.Filter, table *filters.Table) error {
	end, err := k.Source.Sample(ctx)
	if err != nil {
		return err
	}
	now, err := k.Source.Bind(ctx, walked.Definition)
	if err != nil {
		return err
	}
	// An index can be dropped without a resync, and the walk relied on one being unique.
	if end.Server.ID != term.Server || !reflect.DeepEqual(now.Tables, walked.Tables) {
		return errors.New("the server or the table changed meanwhile")
	}
	return k.Sink.FinishFilter(ctx, f, table, end.Position)
}

// walk passes on all of a cache's rows in chunks, each with the range that it is.
func walk(ctx context.Context, src *source.Source, binding *source.Binding, each func(source.Range, source.Chunk) error) error {
	for _, table := range binding.Tables {
		for rest, more := (source.Range{Table: table.Name, ByKey: true}), true; more; {
			chunk, err := readChunk(ctx, src, binding, rest)
			if err != nil {
				return err
			}
			read := rest
			read.Through, rest.After, more = chunk.Last, chunk.Last, chunk.Rows == chunkRows
			if err := each(read, chunk); err != nil {
				return err
			}
		}
	}
	return nil
}

func readChunk(ctx context.Context, src *source.Source, binding *source.Binding, r source.Range) (chunk source.Chunk, err error) {
	err = source.InTurn(ctx, func() (err error) {
		chunk, err = src.Walk(ctx, binding, r, "", chunkRows)
		return err
	})
	return chunk, err
}

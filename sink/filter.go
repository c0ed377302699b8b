package sink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/filters"
)

// Filter is one build of a cache's filter.
//
// It is listed in every fence, and its shards share their slots with the fences. A
// batch feeds the filters that its fence lists in the step that moves the fence, and
// strikes off in that step any that it cannot feed. So a fence that lists a filter
// vouches for it, with no second record to keep in step:
//
//   - A replayed or late batch does not touch it.
//   - A Redis that rolls back takes the filter back exactly as far as the fence.
//   - A fence that is lost, or meets a cause or a new term, no longer lists it.
//
// A filter that is struck off one fence is never trusted again.
type Filter struct {
	ID      int64          `json:"id"` // when its build began, in microseconds on Redis's clock
	Cache   string         `json:"cache"`
	Term    uint64         `json:"term"`
	Layout  filters.Layout `json:"layout"`
	Anchors []string       `json:"anchors"` // of the masters, which hold its shards in turn

	// Built is a place after its walk of the table. It is zero until the filter is complete.
	Built checkpoint.Place `json:"built,omitzero"`
}

func (f *Filter) isBuilt() bool { return f.Built != checkpoint.Place{} }

// shardPrefix is what the numbers of a filter's shards on one master follow.
func (s *Sink) shardPrefix(f *Filter, master int) string {
	return s.bookKey("filter", f.Anchors[master]+f.Cache, strconv.FormatInt(f.ID, 36), "")
}

func (s *Sink) shardKey(f *Filter, shard int) string {
	return s.shardPrefix(f, shard%len(f.Anchors)) + strconv.Itoa(shard)
}

// filterList is a fence's filters field.
type filterList struct {
	Edit    int64     `json:"edit"` // keeps the field from recurring, so that a late edit does nothing
	Filters []*Filter `json:"filters"`
}

func parseFilters(stored string) ([]*Filter, error) {
	if stored == "" {
		return nil, nil
	}
	var list filterList
	if err := checkpoint.Decode([]byte(stored), &list); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(list.Filters, isDamaged) {
		return nil, errors.New("its list of filters is damaged; delete the key")
	}
	return list.Filters, nil
}

func isDamaged(f *Filter) bool { return f == nil || !f.Layout.Valid() || len(f.Anchors) == 0 }

// Filters returns a cache's filters that every fence lists: the one that readers may
// use and the one being built. Either may be nil.
//
// The first has the key of every row that was committed before the slowest mark, and still exists.
func (s *State) Filters(cache string) (serving, building *Filter) {
	if !s.Whole {
		return nil, nil
	}
	for _, f := range s.Fences[0].filters {
		listed, built := f.Cache == cache && len(f.Anchors)*s.Term.Fences() == len(s.Fences), true
		for _, fence := range s.Fences {
			i := slices.IndexFunc(fence.filters, func(other *Filter) bool { return other.ID == f.ID })
			listed = listed && i >= 0 && fence.Place.Term == f.Term
			built = built && listed && fence.filters[i].isBuilt()
		}
		if built {
			serving = f
		} else if listed {
			building = f
		}
	}
	return serving, building
}

// Filter returns the filter that serves a cache, if the stream follows this definition of it on this server. Otherwise it is nil.
func (s *State) Filter(server string, cache *config.Definition) *Filter {
	if cache.Filter == nil || s.Captured(server, cache.Name, cache.Fingerprint()) != nil {
		return nil
	}
	serving, _ := s.Filters(cache.Name)
	return serving
}

// probe is a lookup of one key.
type probe struct {
	layout *filters.Layout
	spot   filters.Spot
	block  *redis.StringCmd
}

func (s *Sink) newProbe(ctx context.Context, f *Filter, key string) probe {
	spot := f.Layout.Locate(filters.HashOf(key))
	return probe{&f.Layout, spot, redis.NewStringCmd(ctx, "getrange", s.shardKey(f, spot.Shard), spot.Offset, spot.Offset+f.Layout.BlockSize()-1)}
}

// denies is false for the zero probe, and for one that failed.
func (p probe) denies() bool {
	if p.block == nil {
		return false
	}
	block, _ := p.block.Bytes()
	return p.layout.Denies(block, p.spot)
}

// Denies reports, for each key, whether a filter is sure that it does not have it.
func (s *Sink) Denies(ctx context.Context, f *Filter, keys []string) ([]bool, error) {
	probes := make([]probe, len(keys))
	commands := make([]redis.Cmder, len(keys))
	for i, key := range keys {
		probes[i] = s.newProbe(ctx, f, key)
		commands[i] = probes[i].block
	}
	if err := s.send(ctx, commands); err != nil {
		return nil, err
	}
	denied := make([]bool, len(keys))
	for i, p := range probes {
		denied[i] = p.denies()
	}
	return denied, nil
}

// FilterHealth is what a filter's shards show.
type FilterHealth struct {
	Lost      int     // shards, which let every key through
	Keys      uint64  // an estimate
	ErrorRate float64 // an estimate
}

// MeasureFilter reads the header of every shard of a built filter, and up to sample shards whole.
func (s *Sink) MeasureFilter(ctx context.Context, f *Filter, sample int) (FilterHealth, error) {
	reads := make([]*redis.StringCmd, f.Layout.Shards())
	err := s.pipelined(ctx, func(pipe redis.Pipeliner) {
		for shard := range reads {
			end := filters.HeaderSize
			if shard < sample {
				end = f.Layout.ShardSize(shard)
			}
			reads[shard] = pipe.GetRange(ctx, s.shardKey(f, shard), 0, int64(end-1))
		}
	})
	if err != nil {
		return FilterHealth{}, fmt.Errorf("read the filter of %s: %w", f.Cache, err)
	}
	var health FilterHealth
	var whole [][]byte
	open := 0 // blocks
	for shard, read := range reads {
		bytes, _ := read.Bytes()
		if len(bytes) < filters.HeaderSize || bytes[filters.StateAt] != filters.Merged {
			health.Lost++
			open += f.Layout.ShardSize(shard) / f.Layout.BlockSize()
			continue
		}
		open += int(bytes[filters.OverflowedAt])
		if len(bytes) == f.Layout.ShardSize(shard) {
			whole = append(whole, bytes)
		}
	}
	health.Keys, health.ErrorRate = f.Layout.Measure(whole, open)
	return health, nil
}

package sink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/filters"
)

// ErrFilterLost says that a filter may have missed keys while it was being built.
var ErrFilterLost = errors.New("a resync began, or Redis lost some of the filter")

// The catalog is a hash of the filters that may have shards, so that those can be
// deleted when no fence lists them, and of requests. No reader depends on it.
const (
	madePrefix   = "made:"   // then a filter's ID
	wantedPrefix = "wanted:" // then a cache's name: when an operator last asked for a build
)

func (s *Sink) catalogKey() string { return s.bookKey("filters") }

func madeField(f *Filter) string { return madePrefix + strconv.FormatInt(f.ID, 36) }

// FilterCatalog is what Redis knows of filters beside the fences.
type FilterCatalog struct {
	Made   []*Filter
	Wanted map[string]int64 // by cache: a filter with a lower ID is to be replaced
}

// FilterCatalog reads the catalog.
func (s *Sink) FilterCatalog(ctx context.Context) (FilterCatalog, error) {
	fields, err := s.client.HGetAll(ctx, s.catalogKey()).Result()
	catalog := FilterCatalog{Wanted: map[string]int64{}}
	for field, value := range fields {
		if cache, ok := strings.CutPrefix(field, wantedPrefix); ok {
			catalog.Wanted[cache], _ = strconv.ParseInt(value, 10, 64)
			continue
		}
		made, err := parseFilters(value)
		if err != nil {
			return catalog, fmt.Errorf("the Redis key %s: %w", s.catalogKey(), err)
		}
		catalog.Made = append(catalog.Made, made...)
	}
	return catalog, explain(err)
}

var clockScript = redis.NewScript(evenIfFull + `local time = redis.call('TIME') return time[1] * 1000000 + time[2]`)

// filterClock reads the clock of the server that has the catalog.
func (s *Sink) filterClock(ctx context.Context) (int64, error) {
	reply, err := s.runOne(ctx, clockScript, []string{s.catalogKey()})
	if err != nil {
		return 0, err
	}
	return reply.Int64()
}

// RequestFilter asks for a cache's filter to be built anew. One whose ID is at least the result meets the request.
func (s *Sink) RequestFilter(ctx context.Context, cache string) (int64, error) {
	now, err := s.filterClock(ctx)
	if err != nil {
		return 0, err
	}
	return now, explain(s.client.HSet(ctx, s.catalogKey(), wantedPrefix+cache, now).Err())
}

// shardsAtOnce bounds how long a build holds up Redis's other clients.
const shardsAtOnce = 4

// eachShard runs a script on each shard of a filter. It returns ErrFilterLost if the script returns nil.
func (s *Sink) eachShard(ctx context.Context, f *Filter, script *redis.Script, args func(shard int) []any) error {
	for first := 0; first < f.Layout.Shards(); first += shardsAtOnce {
		var calls []call
		for shard := first; shard < min(first+shardsAtOnce, f.Layout.Shards()); shard++ {
			calls = append(calls, call{[]string{s.shardKey(f, shard)}, args(shard)})
		}
		replies, err := s.runAll(ctx, script, calls)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(replies, func(reply *redis.Cmd) bool { return reply.Err() != nil }) {
			return ErrFilterLost
		}
	}
	return nil
}

// ARGV[1] is the shard's size.
var beginShardScript = redis.NewScript(fmt.Sprintf(unlessFull+`
if redis.call('EXISTS', KEYS[1]) == 0 then
  redis.call('SETRANGE', KEYS[1], ARGV[1] - 1, '\0')
  redis.call('SETRANGE', KEYS[1], %d, '\%d')
end
return 1
`, filters.StateAt, filters.Begun))

// BeginFilter makes an empty filter, and lists it in every fence. Each change that is
// applied afterwards feeds it, and a query that starts afterwards sees all others.
func (s *Sink) BeginFilter(ctx context.Context, term uint64, cache string, layout filters.Layout) (*Filter, error) {
	masters, err := s.masters(ctx, 0)
	if err != nil {
		return nil, err
	}
	f := &Filter{Cache: cache, Term: term, Layout: layout, Anchors: masters.anchors}
	if f.ID, err = s.filterClock(ctx); err != nil {
		return nil, err
	}
	if err := s.client.HSet(ctx, s.catalogKey(), madeField(f), checkpoint.Encode(filterList{Filters: []*Filter{f}})).Err(); err != nil {
		return nil, explain(err)
	}
	if err := s.eachShard(ctx, f, beginShardScript, func(shard int) []any { return []any{layout.ShardSize(shard)} }); err != nil {
		return nil, err
	}
	return f, s.editFilters(ctx, func(listed []*Filter) []*Filter {
		return append(slices.DeleteFunc(listed, func(other *Filter) bool { return other.Cache == cache && !other.isBuilt() }), f)
	})
}

// luaMerge begins a script that lays ARGV[1], a shard as the walk filled it, over what
// batches have added meanwhile. It refuses a shard that was lost with some of that.
var luaMerge = fmt.Sprintf(`
local STATE_AT, BEGUN, MERGED, HEADER = %d, %d, %d, %d
local shard, fed = KEYS[1], redis.call('GET', KEYS[1]) or ''
if fed:byte(STATE_AT + 1) == MERGED then return 1 end
if fed:byte(STATE_AT + 1) ~= BEGUN then return false end
redis.call('SET', shard, ARGV[1])
`, filters.StateAt, filters.Begun, filters.Merged, filters.HeaderSize)

var mergeBloomScript = redis.NewScript(evenIfFull + luaMerge + `
redis.call('SET', shard .. ':fed', string.rep('\0', HEADER) .. fed:sub(HEADER + 1))
redis.call('BITOP', 'OR', shard, shard, shard .. ':fed')
return redis.call('DEL', shard .. ':fed')
`)

// ARGV[2] and ARGV[3] are the layout's bits and buckets. Nothing is removed during a build, so a bucket has no gaps.
var mergeCuckooScript = redis.NewScript(evenIfFull + luaCuckoo + luaMerge + `
local buckets, empty = tonumber(ARGV[3]), string.rep('\0', BLOCK)
local read, add = cuckoo(tonumber(ARGV[2]), buckets)
for at = HEADER, #fed - 1, BLOCK do
  local block = fed:sub(at + 1, at + BLOCK)
  if block:byte() == OVERFLOWED then
    if redis.call('BITFIELD', shard, 'SET', 'u8', 8 * at, OVERFLOWED)[1] ~= OVERFLOWED then
      redis.call('BITFIELD', shard, 'INCRBY', 'u8', 8 * OVERFLOWED_AT, 1)
    end
  elseif block ~= empty then
    for bucket = 0, buckets - 1 do
      for slot = bucket * SLOTS, bucket * SLOTS + SLOTS - 1 do
        local print = read(block, slot)
        if print == 0 then break end
        add(shard, at, bucket, print)
      end
    end
  end
end
return 1
`)

// FinishFilter merges the keys of a walk into a filter, which then takes the place of
// the cache's last. The walk began after BeginFilter and ended before built.
func (s *Sink) FinishFilter(ctx context.Context, f *Filter, walked *filters.Table, built checkpoint.Position) error {
	merge := mergeBloomScript
	if f.Layout.Kind == filters.Cuckoo {
		merge = mergeCuckooScript
	}
	err := s.eachShard(ctx, f, merge, func(shard int) []any { return []any{walked.Shards[shard], f.Layout.Bits, f.Layout.Buckets()} })
	if err != nil {
		return err
	}
	finished := *f
	finished.Built = built.Place(f.Term)
	err = s.editFilters(ctx, func(listed []*Filter) []*Filter {
		if !slices.ContainsFunc(listed, func(other *Filter) bool { return other.ID == f.ID }) {
			return listed
		}
		return append(slices.DeleteFunc(listed, func(other *Filter) bool { return other.Cache == f.Cache }), &finished)
	})
	if err != nil {
		return err
	}
	return s.CheckFilter(ctx, f)
}

// CheckFilter returns ErrFilterLost unless every fence lists a filter.
func (s *Sink) CheckFilter(ctx context.Context, f *Filter) error {
	state, err := s.State(ctx)
	if err != nil {
		return err
	}
	if serving, building := state.Filters(f.Cache); (serving == nil || serving.ID != f.ID) && (building == nil || building.ID != f.ID) {
		return ErrFilterLost
	}
	return nil
}

// DeleteFilter strikes a filter off the fences, so that no batch makes its shards again, and then deletes those.
func (s *Sink) DeleteFilter(ctx context.Context, f *Filter) error {
	err := s.editFilters(ctx, func(listed []*Filter) []*Filter {
		return slices.DeleteFunc(listed, func(other *Filter) bool { return other.ID == f.ID })
	})
	if err != nil {
		return err
	}
	keys := make([]string, f.Layout.Shards())
	for shard := range keys {
		keys[shard] = s.shardKey(f, shard)
	}
	if err := s.unlink(ctx, keys); err != nil {
		return err
	}
	return explain(s.client.HDel(ctx, s.catalogKey(), madeField(f)).Err())
}

// KEYS[1] is a fence. Its list of filters becomes ARGV[2] if it is ARGV[1].
var editFiltersScript = redis.NewScript(evenIfFull + `
local stored = redis.call('HMGET', KEYS[1], '` + progressField + `', '` + filtersField + `')
if not stored[1] or (stored[2] or '') ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], '` + filtersField + `', ARGV[2])
return 1
`)

// editFilters changes the list in each fence that there is. edit may be given its own result again.
func (s *Sink) editFilters(ctx context.Context, edit func(listed []*Filter) []*Filter) error {
	for {
		state, err := s.State(ctx)
		if err != nil {
			return err
		}
		var calls []call
		for _, fence := range state.Fences {
			if edited := edit(slices.Clone(fence.filters)); !slices.Equal(edited, fence.filters) {
				calls = append(calls, call{[]string{fence.key}, []any{fence.storedFilters, checkpoint.Encode(filterList{time.Now().UnixNano(), edited})}})
			}
		}
		replies, err := s.runAll(ctx, editFiltersScript, calls)
		if err != nil || !slices.ContainsFunc(replies, func(reply *redis.Cmd) bool { return reply.Val() != int64(1) }) {
			return err
		}
	}
}

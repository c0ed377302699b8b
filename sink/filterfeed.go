package sink

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/filters"
)

// FilterOps holds what a batch does to a cache's filters.
type FilterOps struct {
	Cache   string
	Adds    []FilterKey
	Removes []FilterKey
}

// FilterKey is a key that a row took or gave up.
type FilterKey struct {
	Hash filters.Hash

	// Left is the place at which a row gave the key up. On an add it says that this
	// one's removal is withdrawn, as the new row can have its fingerprint.
	Left checkpoint.Place
}

// forgets reports whether a row that gave up its key at a place has a fingerprint of its
// own in the filter. One that went before the end of the walk may never have been
// added, and removing its fingerprint could take another key's.
func (f *Filter) forgets(left checkpoint.Place) bool {
	return f.Layout.Kind == filters.Cuckoo && f.isBuilt() && left.After(f.Built)
}

// listing is a fence's filters field as its writer last saw it.
type listing struct {
	stored  string
	filters []*Filter
}

func (w *Writer) learnFilters(master int, stored string) error {
	if stored == w.listings[master].stored {
		return nil
	}
	listed, err := parseFilters(stored)
	if err != nil {
		return fmt.Errorf("the Redis key %s: %w", w.sink.fenceKey(w.anchors[master], w.partition), err)
	}
	w.listings[master] = listing{stored, listed}
	return nil
}

// filterCommands returns a batch's commands for the filters that a master's fence lists.
//
// They run on a full Redis too. Shards are made at their final size, so that takes
// no memory, and no add is ever skipped.
func (w *Writer) filterCommands(master int, b *Batch) (commands []command) {
	listed := w.listings[master].filters
	fed := slices.DeleteFunc(slices.Clone(listed), func(f *Filter) bool {
		return f.Term != b.Term.Number || !slices.Equal(f.Anchors, w.anchors) ||
			slices.ContainsFunc(b.Causes, func(c Cause) bool { return c.Cache.Name == f.Cache && !c.NoNewKeys })
	})
	if len(fed) < len(listed) {
		key := w.sink.fenceKey(w.anchors[master], w.partition)
		commands = append(commands, command{"hset", key, filtersField, checkpoint.Encode(filterList{w.stamp, fed})})
	}
	for _, f := range fed {
		for _, ops := range b.Filters {
			switch {
			case ops.Cache != f.Cache:
			case f.Layout.Kind == filters.Bloom:
				commands = w.sink.appendBloom(commands, f, master, ops)
			default:
				commands = w.sink.appendCuckoo(commands, f, master, ops)
			}
		}
	}
	return commands
}

func (s *Sink) appendBloom(commands []command, f *Filter, master int, ops FilterOps) []command {
	open := map[int]int{} // for each shard, its latest command
	for _, add := range ops.Adds {
		spot := f.Layout.Locate(add.Hash)
		if spot.Shard%len(f.Anchors) != master {
			continue
		}
		i, ok := open[spot.Shard]
		if !ok || len(commands[i]) > luaMaxArgs {
			i, open[spot.Shard] = len(commands), len(commands)
			commands = append(commands, command{"bitfield", s.shardKey(f, spot.Shard)})
		}
		for bit := range f.Layout.BitsOf(spot) {
			commands[i] = append(commands[i], "set", "u1", 8*spot.Offset+bit, "1")
		}
	}
	return commands
}

func (s *Sink) appendCuckoo(commands []command, f *Filter, master int, ops FilterOps) []command {
	var packed []byte
	pack := func(h filters.Hash, remove byte) {
		if spot := f.Layout.Locate(h); spot.Shard%len(f.Anchors) == master {
			fingerprint, bucket := f.Layout.Fingerprint(spot)
			for _, n := range [...]uint32{uint32(spot.Shard), uint32(spot.Offset), uint32(bucket), fingerprint} {
				packed = binary.BigEndian.AppendUint32(packed, n)
			}
			packed = append(packed, remove)
		}
	}
	for _, add := range ops.Adds {
		if !f.forgets(add.Left) {
			pack(add.Hash, 0)
		}
	}
	for _, removal := range ops.Removes {
		if f.forgets(removal.Left) {
			pack(removal.Hash, 1)
		}
	}
	if packed == nil {
		return commands
	}
	// EVALSHA would not do: if the script were missing, the rest of the transaction would still run.
	return append(commands, command{"eval", feedCuckooScript, 0, s.shardPrefix(f, master), f.Layout.Bits, f.Layout.Buckets(), packed})
}

// luaCuckoo has the moves of package filters' cuckoo blocks. cuckoo(bits, buckets)
// returns read(block, slot), and add and remove, which take a shard, a block's
// offset, a bucket and a fingerprint.
var luaCuckoo = fmt.Sprintf(`
local BLOCK, SLOTS, KICKS, COMPLETE, OVERFLOWED, OVERFLOWED_AT = %d, %d, %d, %d, %d, %d
local function cuckoo(bits, buckets)
  local width, mask = 'u' .. bits, 2 ^ bits - 1
  local function read(block, slot)
    local at = 8 + slot * bits
    return bit.band(bit.rshift(struct.unpack('>i4', block, bit.rshift(at, 3) + 1), 32 - bits - at %% 8), mask)
  end
  local function swap(shard, at, slot, print)
    return redis.call('BITFIELD', shard, 'SET', width, 8 * at + 8 + slot * bits, print)[1]
  end
  local function other(bucket, print) return (2 * print + 1 - bucket) %% buckets end
  local function find(block, bucket, print, want)
    for _ = 1, 2 do
      for slot = bucket * SLOTS, bucket * SLOTS + SLOTS - 1 do
        if read(block, slot) == want then return slot end
      end
      bucket = other(bucket, print)
    end
  end
  local function add(shard, at, bucket, print)
    local block = redis.call('GETRANGE', shard, at, at + BLOCK - 1)
    if #block < BLOCK or block:byte() == OVERFLOWED then return end
    for _ = 1, KICKS do -- a kick fills no slot, so block still shows which are empty
      local slot = find(block, bucket, print, 0)
      if slot then return swap(shard, at, slot, print) end
      print = swap(shard, at, bucket * SLOTS + math.random(SLOTS) - 1, print)
      bucket = other(bucket, print)
    end
    redis.call('BITFIELD', shard, 'SET', 'u8', 8 * at, OVERFLOWED, 'INCRBY', 'u8', 8 * OVERFLOWED_AT, 1)
  end
  local function remove(shard, at, bucket, print)
    local block = redis.call('GETRANGE', shard, at, at + BLOCK - 1)
    local slot = #block == BLOCK and block:byte() == COMPLETE and find(block, bucket, print, print)
    if slot then swap(shard, at, slot, 0) end
  end
  return read, add, remove
end
`, filters.Layout{Kind: filters.Cuckoo}.BlockSize(), filters.BucketSlots, filters.MaxKicks, filters.Complete, filters.Overflowed, filters.OverflowedAt)

// luaFeedCuckoo defines feedCuckoo, which takes the arguments that appendCuckoo gives its script.
var luaFeedCuckoo = luaCuckoo + `
local function feedCuckoo(prefix, bits, buckets, packed)
  local _, add, remove = cuckoo(tonumber(bits), tonumber(buckets))
  for i = 1, #packed, 17 do
    local shard, at, bucket, print, removal = struct.unpack('>I4I4I4I4B', packed, i)
    local move = removal == 1 and remove or add
    move(prefix .. shard, at, bucket, print)
  end
end
`

var feedCuckooScript = evenIfFull + luaFeedCuckoo + `feedCuckoo(unpack(ARGV)) return 1`

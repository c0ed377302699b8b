package sink

import (
	"context"
	"encoding/binary"
	"encoding/hex"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/checkpoint"
)

// On a cluster only keys of one slot can be written in one step, so each slot has a
// guard of its own: a hash with, for each partition, the stamp and the place last
// applied there. The fences on the masters move afterwards.
//
//   - A batch with a lower stamp is late, and does nothing.
//   - A change at or below the place is a replay. It may be applied already, or may
//     have been lost with a master while a later batch moved the guard. Deleting
//     the key is right either way.
//
// KEYS: the guard, then each key and its side key. ARGV: the partition and the stamp,
// then each key's place and value. It returns the keys that it deleted as replays,
// by number, or nil if the batch is late.
const luaSlot = luaStore + `
local guard = redis.call('HGET', KEYS[1], ARGV[1]) or '0 '
local stamp, applied = string.match(guard, '(%d+) (%x*)')
if tonumber(ARGV[2]) < tonumber(stamp) then return false end
local i, newest, replays = 3, applied, {}
for k = 2, #KEYS, 2 do
  local place = ARGV[i]
  redis.call('DEL', KEYS[k], KEYS[k + 1])
  i = store(i + 1, place > applied)
  if place <= applied then replays[#replays + 1] = k / 2 - 1 end
  if place > newest then newest = place end
end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2] .. ' ' .. newest)
return replays
`

var (
	slotScript     = redis.NewScript(unlessFull + luaSlot)
	fullSlotScript = redis.NewScript(evenIfFull + luaSlot)
)

// sortable renders a place so that Lua can order it as text.
func sortable(p checkpoint.Place) string {
	raw := make([]byte, 0, 32)
	for _, part := range [...]uint64{p.Term, p.File, p.Offset, p.Ordinal} {
		raw = binary.BigEndian.AppendUint64(raw, part)
	}
	return hex.EncodeToString(raw)
}

func (w *Writer) applyToCluster(ctx context.Context, b *Batch, progress string, full bool) error {
	type cacheOp struct {
		cache CacheOps
		*Op
	}
	var ops []cacheOp
	for _, cache := range b.Caches {
		for i := range cache.Ops {
			ops = append(ops, cacheOp{cache, &cache.Ops[i]})
		}
	}
	groups := w.sink.bySlot(len(ops), func(i int) string { return ops[i].Key })
	calls := make([]call, len(groups))
	for g, group := range groups {
		c := call{
			keys: []string{w.sink.bookKey("slot", slotTag(slotOf(ops[group[0]].Key)))},
			args: []any{w.partition, w.stamp},
		}
		for _, i := range group {
			op := ops[i]
			c.keys = append(c.keys, op.Key, w.sink.sideKey(op.Key))
			c.args = appendStore(append(c.args, sortable(op.Place)), op.cache.Cache, op.Key, op.Value)
		}
		calls[g] = c
	}
	script := slotScript
	if full {
		script = fullSlotScript
	}
	replies, err := w.sink.runAll(ctx, script, calls)
	if err != nil {
		return err
	}
	for g, reply := range replies {
		replays, err := reply.Int64Slice()
		if err != nil {
			return ErrFenced
		}
		for _, n := range replays {
			op := ops[groups[g][n]]
			op.Reload = op.Reload || op.Value.Exists()
		}
	}
	var copies []string
	for _, op := range ops {
		copies = w.sink.appendCopyKeys(copies, op.cache.Cache, op.Key)
	}
	if err := w.sink.unlink(ctx, copies); err != nil {
		return err
	}
	if err := w.sink.enqueue(ctx, w.sink.laterCommands(b)); err != nil {
		return err
	}
	return w.advance(ctx, nil, &fenceMove{b, progress})
}

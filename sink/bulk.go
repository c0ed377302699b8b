package sink

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/schema"
)

// Redis's time for each command is what limits a large fill. So on a plain server, while
// nothing stands in the way of any of its keys, a fill names many in each command.

// inBulk reports whether that is worth trying for so many keys.
func (s *Sink) inBulk(keys int) bool {
	return keys >= expiryGroup && s.cluster == nil && !s.lacksMSETEX.Load()
}

// leaseAll takes every lease, or none.
func (s *Sink) leaseAll(ctx context.Context, keys []string, token string) (bool, error) {
	sides := make([]string, len(keys))
	set := append(make(command, 0, 5+2*len(keys)), "msetex", len(keys))
	for i, key := range keys {
		sides[i] = s.sideKey(key)
		set = append(set, &sides[i], &token)
	}
	won, err := s.client.Do(ctx, append(set, "nx", "px", leaseLife.Milliseconds())...).Bool()
	if redis.HasErrorPrefix(err, "unknown command") {
		s.lacksMSETEX.Store(true)
		return false, nil
	}
	return won, explain(err)
}

// KEYS: side keys. ARGV: the token, then one command that stores all their values.
// It does nothing, and returns 0, unless every lease is still held.
var fillAllScript = redis.NewScript(unlessFull + `
local holders, token = redis.call('MGET', unpack(KEYS)), ARGV[1]
for i = 1, #KEYS do
  if holders[i] ~= token then return 0 end
end
redis.call(unpack(ARGV, 2))
return redis.call('DEL', unpack(KEYS))
`)

// fillGroups stores values in groups that share a TTL. It returns the indexes of those that are left to store one by one.
func (s *Sink) fillGroups(ctx context.Context, view *View, leases *Leases, values []schema.Value) (left []int, err error) {
	cache := view.Cache
	bulk := leases.bulk && cache.Format == config.JSON && cache.RefreshAfter == 0 && !view.storesNotes()
	var rows []int
	for i := range leases.Keys {
		if bulk && values[i].JSON != nil {
			rows = append(rows, i)
		} else {
			left = append(left, i)
		}
	}
	if rows == nil {
		return left, nil
	}
	groups := slices.Collect(slices.Chunk(rows, expiryShare(len(rows))))
	calls := make([]call, len(groups))
	for g, group := range groups {
		sides, pairs := make([]string, len(group)), make(command, 2, 4+2*len(group))
		for n, i := range group {
			sides[n], pairs = s.sideKey(leases.Keys[i]), append(pairs, &leases.Keys[i], asText(&values[i].JSON))
		}
		calls[g] = call{sides, append([]any{leases.token}, setMany(pairs, lifetime(cache, leases.Keys[group[0]]))...)}
	}
	replies, err := s.runAll(ctx, fillAllScript, calls)
	for g, reply := range replies {
		if reply.Val() == int64(0) {
			left = append(left, groups[g]...)
		}
	}
	return left, err
}

// Absent returns those of the keys that hold nothing.
func (s *Sink) Absent(ctx context.Context, keys []string) (absent []string, err error) {
	if s.cluster == nil && len(keys) > 0 {
		switch present, err := s.client.Exists(ctx, keys...).Result(); {
		case err != nil || int(present) == len(keys):
			return nil, explain(err)
		case present == 0:
			return keys, nil
		}
	}
	replies := make([]*redis.IntCmd, len(keys))
	err = s.pipelined(ctx, func(pipe redis.Pipeliner) {
		for i, key := range keys {
			replies[i] = pipe.Exists(ctx, key)
		}
	})
	for i, reply := range replies {
		if reply.Val() == 0 {
			absent = append(absent, keys[i])
		}
	}
	return absent, err
}

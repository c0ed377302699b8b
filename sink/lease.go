package sink

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/schema"
)

// What a side key holds is told by its first byte. A reader treats any other as a lease.
const (
	leaseMark = "L" // then the holder's token
	noRowMark = "N"
)

// leaseLife bounds how long a dead loader keeps others from a key. A load that takes longer is not stored.
const leaseLife = 10 * time.Second

// Leases is the right to store values that are read from MySQL after it was taken.
// It closes this race:
//
//  1. A reader misses, and reads the old row.
//  2. The row changes, and the stream deletes the key, along with its lease.
//  3. The reader stores the old row. Without the lease, nothing would ever remove it.
type Leases struct {
	Keys []string // those on which a lease was won

	// Generation was read after the leases were won. It changes whenever a sweep of the cache
	// begins, so what the loader knows of the table is new enough if it was learnt under this one.
	Generation string

	token string
}

func (s *Sink) generationKey(cache string) string { return s.bookKey("generation", cache) }

// Lease takes the leases that nobody holds, on keys that have no "no such row" marker.
func (s *Sink) Lease(ctx context.Context, cache string, keys []string) (*Leases, error) {
	leases := &Leases{token: leaseMark + rand.Text()}
	holders := make([]*redis.Cmd, len(keys))
	pipe := s.client.Pipeline()
	for i, key := range keys {
		holders[i] = pipe.Do(ctx, "set", s.sideKey(key), leases.token, "nx", "get", "px", leaseLife.Milliseconds())
	}
	if s.cluster != nil { // its pipelines keep order only within one master
		if err := firstError(pipe.Exec(ctx)); err != nil {
			return nil, err
		}
	}
	generation := pipe.Do(ctx, "set", s.generationKey(cache), leases.token, "nx", "get")
	if err := firstError(pipe.Exec(ctx)); err != nil {
		return nil, err
	}
	leases.Generation = leases.token
	if existing, ok := generation.Val().(string); ok {
		leases.Generation = existing
	}
	for i, holder := range holders {
		if holder.Val() == nil || holder.Val() == leases.token {
			leases.Keys = append(leases.Keys, keys[i])
		}
	}
	return leases, nil
}

// KEYS: each key and its side key. ARGV: the token and the life of a "no such row"
// marker, then each key's value. It returns the number of leases that were still held.
var fillScript = redis.NewScript(unlessFull + luaStore + `
local i, filled = 3, 0
for k = 1, #KEYS, 2 do
  local held = redis.call('GET', KEYS[k + 1]) == ARGV[1]
  if held then
    filled = filled + 1
    redis.call('DEL', KEYS[k], KEYS[k + 1])
    if ARGV[i] == '0' and ARGV[2] ~= '0' then redis.call('SET', KEYS[k + 1], '` + noRowMark + `', 'PX', ARGV[2]) end
  end
  i = store(i, held)
end
return filled
`)

// Fill stores a value for each of leases.Keys whose lease is still held, and returns
// how many that was. Where there is no row, that is remembered for nullTTL.
func (s *Sink) Fill(ctx context.Context, cache *config.Definition, leases *Leases, values []schema.Value, nullTTL time.Duration) (int, error) {
	var calls []call
	for _, group := range s.bySlot(len(leases.Keys), func(i int) string { return leases.Keys[i] }) {
		c := call{args: []any{leases.token, nullTTL.Milliseconds()}}
		for _, i := range group {
			key := leases.Keys[i]
			c.keys = append(c.keys, key, s.sideKey(key))
			c.args = appendStore(c.args, cache, key, values[i])
		}
		calls = append(calls, c)
	}
	replies, err := s.runAll(ctx, fillScript, calls)
	filled := 0
	for _, reply := range replies {
		n, _ := reply.Int()
		filled += n
	}
	return filled, err
}

// deleteIfScript deletes each of KEYS that holds ARGV[1].
var deleteIfScript = redis.NewScript(evenIfFull + `
for _, key in ipairs(KEYS) do
  if redis.call('GET', key) == ARGV[1] then redis.call('DEL', key) end
end
`)

// Release gives up leases without storing anything, so that others need not wait for them to expire.
func (s *Sink) Release(ctx context.Context, leases *Leases) error {
	var calls []call
	for _, group := range s.bySlot(len(leases.Keys), func(i int) string { return leases.Keys[i] }) {
		c := call{args: []any{leases.token}}
		for _, i := range group {
			c.keys = append(c.keys, s.sideKey(leases.Keys[i]))
		}
		calls = append(calls, c)
	}
	_, err := s.runAll(ctx, deleteIfScript, calls)
	return err
}

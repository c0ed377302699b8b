package sink

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/schema"
)

// leaseLife is how long a lease lasts after its holder's last sign of life. A reader need not wait that long: see Claim.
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
	bulk  bool    // all were taken in one command
	taken []int64 // by Claim: when each was won, in milliseconds on Redis's clock
}

func newLeases() *Leases { return &Leases{token: leaseMark + rand.Text()} }

func (s *Sink) generationKey(cache string) string { return s.bookKey("generation", cache) }

// Lease takes the leases that nobody holds, on keys whose side key holds nothing else.
func (s *Sink) Lease(ctx context.Context, cache string, keys []string) (*Leases, error) {
	leases := newLeases()
	if s.inBulk(len(keys)) {
		var err error
		if leases.bulk, err = s.leaseAll(ctx, keys, leases.token); err != nil {
			return nil, err
		} else if leases.bulk {
			leases.Keys, keys = keys, nil
		}
	}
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

// KEYS: each key and its side key. ARGV: the token, whether the keys' values are replaced,
// then each key's commands. It returns the number of leases that were still held.
var fillScript = redis.NewScript(unlessFull + luaStore + `
local i, filled = 3, 0
for k = 1, #KEYS, 2 do
  local held = redis.call('GET', KEYS[k + 1]) == ARGV[1]
  if held then
    filled = filled + 1
    if ARGV[2] == '1' then redis.call('DEL', KEYS[k], KEYS[k + 1]) else redis.call('DEL', KEYS[k + 1]) end
  end
  i = store(i, held)
end
return filled
`)

// Fill stores each value whose lease is still held, where the view will find it, and returns how many that was.
func (s *Sink) Fill(ctx context.Context, view *View, leases *Leases, values []schema.Value) (int, error) {
	left, err := s.fillGroups(ctx, view, leases, values)
	if err != nil {
		return 0, err
	}
	keys := make([]string, len(left))
	for n, i := range left {
		keys[n] = leases.Keys[i]
	}
	calls := s.callsBySlot(keys, []any{leases.token, !view.storesNotes()}, func(c *call, n int) {
		i := left[n]
		key, side := leases.Keys[i], s.sideKey(leases.Keys[i])
		c.keys = append(c.keys, key, side)
		c.args = appendCommands(c.args, view.fillCommands(leases, i, values[i], side))
	})
	replies, err := s.runAll(ctx, fillScript, calls)
	filled := len(leases.Keys) - len(left)
	for _, reply := range replies {
		n, _ := reply.Int()
		filled += n
	}
	return filled, err
}

// keysPerCall keeps a script under a millisecond, as Redis serves nobody else meanwhile.
const keysPerCall = 128

// callsBySlot returns calls that each name keys of one slot. Each begins with args, and add is given every key's index.
func (s *Sink) callsBySlot(keys []string, args []any, add func(c *call, i int)) []call {
	var calls []call
	for _, slot := range s.bySlot(len(keys), func(i int) string { return keys[i] }) {
		for group := range slices.Chunk(slot, keysPerCall) {
			c := call{args: slices.Clone(args)}
			for _, i := range group {
				add(&c, i)
			}
			calls = append(calls, c)
		}
	}
	return calls
}

// deleteIfScript deletes each of KEYS that holds ARGV[1].
var deleteIfScript = redis.NewScript(evenIfFull + `
for _, key in ipairs(KEYS) do
  if redis.call('GET', key) == ARGV[1] then redis.call('DEL', key) end
end
`)

// Release gives up leases without storing anything, so that others need not wait for them to expire.
func (s *Sink) Release(ctx context.Context, leases *Leases) error {
	return s.onSideKeys(ctx, deleteIfScript, leases)
}

var renewScript = redis.NewScript(evenIfFull + `
for _, key in ipairs(KEYS) do
  if redis.call('GET', key) == ARGV[1] then redis.call('PEXPIRE', key, ARGV[2]) end
end
`)

// Renew shows that the holder of leases is alive. It never brings back one that was voided.
func (s *Sink) Renew(ctx context.Context, leases *Leases) error {
	return s.onSideKeys(ctx, renewScript, leases)
}

func (s *Sink) onSideKeys(ctx context.Context, script *redis.Script, leases *Leases) error {
	_, err := s.runAll(ctx, script, s.callsBySlot(leases.Keys, []any{leases.token, leaseLife.Milliseconds()}, func(c *call, i int) {
		c.keys = append(c.keys, s.sideKey(leases.Keys[i]))
	}))
	return err
}

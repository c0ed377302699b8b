package sink

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/redis/go-redis/v9"
)

// KEYS: each key and its side key. ARGV: the token, a lease's life, the remaining life
// below which its holder counts as dead, the type of a value (empty if values are
// ignored), the marks and the origin of the notes that count, provisionalBelow, then for
// each key the remaining TTL below which it is due for a refresh. It returns for each key
// the time if the lease was won, 0 if another holds it, and -1 if there is nothing to load.
var claimScript = redis.NewScript(unlessFull + luaNow + `
local function fresh(key, due)
  local left = redis.call('PTTL', key)
  return left <= tonumber(ARGV[7]) or left >= tonumber(due)
end
local function outcome(key, side, due)
  local valued = ARGV[4] ~= '' and redis.call('TYPE', key).ok == ARGV[4]
  if valued and fresh(key, due) then return -1 end
  local held = redis.call('GETRANGE', side, 0, 63)
  local mark = held:sub(1, 1)
  if held == ARGV[1] then return now end
  if mark == '` + leaseMark + `' then
    if redis.call('PTTL', side) >= tonumber(ARGV[3]) then return 0 end
  elseif not valued and mark ~= '' then
    if mark == '` + noRowMark + `' and ARGV[4] ~= '' then return -1 end
    if ARGV[5]:find(mark, 1, true) and held:sub(2, #ARGV[6] + 1) == ARGV[6] then
      if mark ~= '` + fetchedMark + `' or fresh(side, due) then return -1 end
    end
  end
  redis.call('SET', side, ARGV[1], 'PX', ARGV[2])
  return now
end
local outcomes = {}
for i = 1, #KEYS / 2 do outcomes[i] = outcome(KEYS[2 * i - 1], KEYS[2 * i], ARGV[7 + i]) end
return outcomes
`)

// Claim is a reader's Lease. In one step it checks that the view still finds nothing
// for a key, or with refresh nothing fresh, and takes the lease. It takes over one that
// has not been renewed for patience, which is always safe: the loser stores nothing.
//
// held lists the keys that others are loading. The rest, if not won, can be read now.
func (s *Sink) Claim(ctx context.Context, view *View, keys []string, refresh func(i int) bool, patience time.Duration) (leases *Leases, held []string, err error) {
	leases = newLeases()
	valueType := redisType(view.Cache.Format)
	if view.Behind {
		valueType = ""
	}
	args := []any{leases.token, leaseLife.Milliseconds(), max(0, leaseLife-patience).Milliseconds(), valueType, view.marks(), view.Origin, provisionalBelow(view.Cache)}
	calls := s.callsBySlot(keys, args, func(c *call, i int) {
		var due int64
		if refresh(i) {
			due = refreshBelow(view.Cache, keys[i])
		}
		c.keys, c.args = append(c.keys, keys[i], s.sideKey(keys[i])), append(c.args, due)
	})
	replies, err := s.runAll(ctx, claimScript, calls)
	for c, reply := range replies {
		outcomes, _ := reply.Int64Slice()
		for i, outcome := range outcomes {
			if key := calls[c].keys[2*i]; outcome > 0 {
				leases.Keys, leases.taken = append(leases.Keys, key), append(leases.taken, outcome)
			} else if outcome == 0 {
				held = append(held, key)
			}
		}
	}
	if err != nil || len(leases.Keys) == 0 || view.Behind {
		return leases, held, err
	}
	generations, err := s.Generations(ctx, []string{view.Cache.Name})
	if err == nil {
		leases.Generation = generations[0]
	}
	return leases, held, err
}

var generationScript = redis.NewScript(evenIfFull + `return redis.call('SET', KEYS[1], ARGV[1], 'NX', 'GET') or ARGV[1]`)

// Generations returns each cache's generation: see Leases.
func (s *Sink) Generations(ctx context.Context, caches []string) ([]string, error) {
	replies := make([]*redis.StringCmd, len(caches))
	err := s.pipelined(ctx, func(pipe redis.Pipeliner) {
		for i, cache := range caches {
			replies[i] = pipe.Get(ctx, s.generationKey(cache))
		}
	})
	if err != nil {
		return nil, err
	}
	generations := make([]string, len(caches))
	for i, reply := range replies {
		if generations[i] = reply.Val(); generations[i] == "" {
			made, err := s.runOne(ctx, generationScript, []string{s.generationKey(caches[i])}, rand.Text())
			if err != nil {
				return nil, err
			}
			generations[i], _ = made.Text()
		}
	}
	return generations, nil
}

package sink

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/zeebo/xxh3"

	"github.com/cachesync/cachesync/config"
)

// ProvisionalTTL is the life of a value that MySQL does not have yet, so that no fault can make it last.
const ProvisionalTTL = 5 * time.Second

// lifetime returns a key's TTL in milliseconds, or 0 for none. Jitter only shortens
// it, so that `ttl` remains a bound. With refresh_after, a key always gets the same
// jitter, or what is left of its TTL would not tell its age.
func lifetime(cache *config.Definition, key string) int64 {
	if cache.TTL == 0 {
		return 0
	}
	share := rand.Float64()
	if cache.RefreshAfter > 0 {
		share = float64(xxh3.HashString(key)>>11) / (1 << 53)
	}
	return max(1, int64(float64(cache.TTL.Milliseconds())*(1-cache.Jitter*share)))
}

// refreshBelow returns the remaining TTL, in milliseconds, below which a key is older than refresh_after.
func refreshBelow(cache *config.Definition, key string) int64 {
	if cache.RefreshAfter == 0 {
		return 0
	}
	return lifetime(cache, key) - cache.RefreshAfter.Milliseconds()
}

// provisionalBelow returns the remaining TTL at or below which a value may be provisional.
func provisionalBelow(cache *config.Definition) int64 {
	if cache.Write == config.Behind {
		return ProvisionalTTL.Milliseconds()
	}
	return 0
}

// Local tiers drop a key whose TTL is set, so it is set only once half is gone.
var prolongScript = redis.NewScript(evenIfFull + `
for _, key in ipairs(KEYS) do
  local left = redis.call('PTTL', key)
  if left > tonumber(ARGV[1]) and left < ARGV[2] / 2 then redis.call('PEXPIRE', key, ARGV[2]) end
end
`)

// shortestResidence outlasts several calls of Prolong, and a provisional value.
const shortestResidence = 3 * ProvisionalTTL

// Prolong keeps keys from expiring, if it is called about once a second.
func (s *Sink) Prolong(ctx context.Context, cache *config.Definition, keys []string) error {
	if cache.TTL == 0 || cache.RefreshAfter > 0 { // a key that is read is refreshed, and its TTL must tell its age
		return nil
	}
	args := []any{provisionalBelow(cache), max(cache.TTL, shortestResidence).Milliseconds()}
	_, err := s.runAll(ctx, prolongScript, s.callsBySlot(keys, args, func(c *call, i int) { c.keys = append(c.keys, keys[i]) }))
	return err
}

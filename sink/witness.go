package sink

import (
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// Witness is a side key's content that never recurs. Every change to a key deletes its
// side key, so a witness that is still there proves that none has been applied since.
type Witness struct {
	Key   string
	NoRow bool          // the side key is a "no such row" marker
	TTL   time.Duration // of the value, or else of the marker; 0 for none

	content string // empty if there is none, as beside a pending write
}

// KEYS: each key and its side key. ARGV: a token, and a lease's life. It returns each
// side key's content, and a TTL. Another's lease or token serves as well as our own.
//
// No reader waits for a witness: a marker stays a marker, and a lease is put only beside
// a value, which is served regardless, and does not outlive it.
var witnessScript = redis.NewScript(evenIfFull + `
local found = {}
for k = 1, #KEYS, 2 do
  local side, ttl = redis.call('GET', KEYS[k + 1]), redis.call('PTTL', KEYS[k])
  if side == '` + noRowMark + `' then
    side = side .. ARGV[1]
    redis.call('SET', KEYS[k + 1], side, 'KEEPTTL')
  elseif (ttl == -1 or ttl > 0) and not (side or ''):find('^[` + leaseMark + noRowMark + holdMark + `]') then
    side = '` + leaseMark + `' .. ARGV[1]
    redis.call('SET', KEYS[k + 1], side, 'PX', ttl > 0 and math.min(ttl, tonumber(ARGV[2])) or ARGV[2])
  end
  if ttl == -2 then ttl = redis.call('PTTL', KEYS[k + 1]) end
  found[k], found[k + 1] = side or '', string.format('%d', math.max(ttl, 0))
end
return found
`)

// WitnessLife is the longest that a witness beside a value lasts.
const WitnessLife = leaseLife

// Witnesses puts a witness beside each key that has a value or a marker. Call release when done.
func (s *Sink) Witnesses(ctx context.Context, keys []string) (witnesses []Witness, release func(), err error) {
	token := rand.Text()
	release = func() {
		detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = s.Release(detached, &Leases{Keys: keys, token: leaseMark + token}) // they expire anyway
	}
	var order []int // of the keys, as the calls name them
	calls := s.callsBySlot(keys, []any{token, WitnessLife.Milliseconds()}, func(c *call, i int) {
		c.keys, order = append(c.keys, keys[i], s.sideKey(keys[i])), append(order, i)
	})
	replies, err := s.runAll(ctx, witnessScript, calls)
	if err != nil {
		return nil, nil, err
	}
	witnesses = make([]Witness, len(keys))
	for _, reply := range replies {
		found, _ := reply.StringSlice() // the script returns nothing else
		for pair := range slices.Chunk(found, 2) {
			i, side := order[0], pair[0]
			order = order[1:]
			milliseconds, _ := strconv.ParseInt(pair[1], 10, 64)
			witnesses[i] = Witness{Key: keys[i], NoRow: strings.HasPrefix(side, noRowMark), TTL: time.Duration(milliseconds) * time.Millisecond}
			if witnesses[i].NoRow || strings.HasPrefix(side, leaseMark) {
				witnesses[i].content = side
			}
		}
	}
	return witnesses, release, nil
}

// Undisturbed reports, for each witness, whether it is still there.
func (s *Sink) Undisturbed(ctx context.Context, witnesses []Witness) ([]bool, error) {
	sides := make([]string, len(witnesses))
	for i, w := range witnesses {
		sides[i] = s.sideKey(w.Key)
	}
	contents, err := s.sideContents(ctx, sides)
	held := make([]bool, len(contents))
	for i, content := range contents {
		held[i] = content != "" && content == witnesses[i].content
	}
	return held, err
}

func (s *Sink) sideContents(ctx context.Context, sides []string) ([]string, error) {
	replies := make([]*redis.StringCmd, len(sides))
	err := s.pipelined(ctx, func(pipe redis.Pipeliner) {
		for i, side := range sides {
			replies[i] = pipe.Get(ctx, side)
		}
	})
	contents := make([]string, len(sides))
	for i, reply := range replies {
		contents[i] = reply.Val()
	}
	return contents, err
}

// NoRows passes on, in chunks, those of the keys that owns accepts which have a "no such row" marker.
func (p *Pass) NoRows(ctx context.Context, owns func(key string) bool, each func(keys []string) error) error {
	return p.scan(ctx, p.sink.sidePrefix(), func(sides []string) error {
		sides = slices.DeleteFunc(sides, func(side string) bool { return !owns(p.sink.keyOfSide(side)) })
		contents, err := p.sink.sideContents(ctx, sides)
		if err != nil {
			return err
		}
		var keys []string
		for i, content := range contents {
			if strings.HasPrefix(content, noRowMark) {
				keys = append(keys, p.sink.keyOfSide(sides[i]))
			}
		}
		return each(keys)
	})
}

// Facts is what Redis knows of a key besides its value.
type Facts struct {
	Type  string        // "none" if it is absent
	TTL   time.Duration // of the value, or else of the marker; 0 for none
	NoRow bool          // it has a "no such row" marker
}

// Describe returns the facts of a key. It writes nothing.
func (s *Sink) Describe(ctx context.Context, key string) (Facts, error) {
	pipe := s.client.Pipeline()
	kind, ttl := pipe.Type(ctx, key), pipe.PTTL(ctx, key)
	side, sideTTL := pipe.Get(ctx, s.sideKey(key)), pipe.PTTL(ctx, s.sideKey(key))
	err := firstError(pipe.Exec(ctx))
	facts := Facts{Type: kind.Val(), TTL: max(ttl.Val(), 0), NoRow: strings.HasPrefix(side.Val(), noRowMark)}
	if facts.Type == "none" && facts.NoRow {
		facts.TTL = max(sideTTL.Val(), 0)
	}
	return facts, err
}

package sink

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/schema"
)

// holdMark starts a side key that the owner of the write-behind buffer holds. To a reader it is a lease.
const holdMark = "W"

// HoldLife is how long a hold lasts unless it is taken again. A value that is shown outlives
// it, or readers would wait for a load that nobody is making.
const HoldLife = 3 * time.Second

// Holder is how the buffer's owner learns that a row it remembers has changed. It holds the
// key's side key, as a lease that it keeps, and every change to the row deletes that.
// It serves one goroutine.
type Holder struct {
	sink  *Sink
	token string
}

// Holder returns a Holder that holds nothing.
func (s *Sink) Holder() *Holder { return &Holder{sink: s, token: holdMark + rand.Text()} }

// Hold takes each key's hold, from any loader that has its lease. kept[i] says that it has been
// held since the last call. The generation of each cache, as in Leases, is read afterwards.
func (h *Holder) Hold(ctx context.Context, keys, caches []string) (kept []bool, generations []string, err error) {
	replies := make([]*redis.Cmd, 0, len(keys)+len(caches))
	err = h.sink.pipelined(ctx, func(pipe redis.Pipeliner) {
		for _, key := range keys {
			replies = append(replies, pipe.Do(ctx, "set", h.sink.sideKey(key), h.token, "get", "px", HoldLife.Milliseconds()))
		}
		for _, cache := range caches {
			replies = append(replies, pipe.Do(ctx, "get", h.sink.generationKey(cache)))
		}
	})
	kept, generations = make([]bool, len(keys)), make([]string, len(caches))
	for i := range keys {
		kept[i] = err == nil && replies[i].Val() == h.token
	}
	for i := range caches {
		generations[i], _ = replies[len(keys)+i].Val().(string)
	}
	return kept, generations, h.after(err)
}

// after gives up every hold on a failure, so that a command that arrives late does nothing.
func (h *Holder) after(err error) error {
	if err != nil {
		*h = *h.sink.Holder()
	}
	return err
}

// Shown is a value for a held key. The zero Value deletes the key and gives its hold up.
type Shown struct {
	Key    string
	Format config.Format
	Value  schema.Value
}

// KEYS: each key and its side key. ARGV: the token, then each key's value. A key whose hold is
// lost is deleted, with any lease on it: what it holds may be older than an acknowledged write.
var showScript = redis.NewScript(unlessFull + luaStore + `
local i = 2
for k = 1, #KEYS, 2 do
  local wanted = ARGV[i] ~= '0' and redis.call('GET', KEYS[k + 1]) == ARGV[1]
  if not wanted then redis.call('DEL', KEYS[k], KEYS[k + 1])
  elseif ARGV[i] ~= '1' then redis.call('DEL', KEYS[k]) end
  i = store(i, wanted)
end
`)

// Show stores values, for a few seconds, for those who read Redis directly.
func (h *Holder) Show(ctx context.Context, values []Shown) error {
	var calls []call
	for _, group := range h.sink.bySlot(len(values), func(i int) string { return values[i].Key }) {
		c := call{keys: make([]string, 0, 2*len(group)), args: append(make([]any, 0, 1+7*len(group)), h.token)}
		for _, i := range group {
			shown := &values[i]
			c.keys = append(c.keys, shown.Key, h.sink.sideKey(shown.Key))
			c.args = appendStore(c.args, &config.Definition{Format: shown.Format, TTL: ProvisionalTTL}, shown.Key, shown.Value)
		}
		calls = append(calls, c)
	}
	_, err := h.sink.runAll(ctx, showScript, calls)
	return h.after(err)
}

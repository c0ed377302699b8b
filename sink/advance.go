package sink

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"
)

// advanceScript runs commands if the fence at KEYS[1] holds ARGV[1]. ARGV[2] is what
// they make it hold, so that a repeated call succeeds and does nothing. If the fence
// lists other filters than ARGV[3], it only returns those.
var advanceScript = redis.NewScript(evenIfFull + luaRun + luaFeedCuckoo + `
local fence = redis.call('HMGET', KEYS[1], '` + progressField + `', '` + filtersField + `')
local stored, filters = fence[1] or '', fence[2] or ''
if stored == ARGV[2] then return 1 end
if stored ~= ARGV[1] then return 0 end
if filters ~= ARGV[3] then return filters end
local i = 4
while i <= #ARGV do
  if ARGV[i + 1] == 'eval' then -- scripts do not nest
    feedCuckoo(unpack(ARGV, i + 4, skip(i) - 1))
    i = skip(i)
  else
    i = run(i)
  end
end
return 1
`)

type fenceMove struct {
	batch    *Batch
	progress string
}

// advance runs commands and moves the fence on every master where it is as expected.
// With no move, it only checks.
func (w *Writer) advance(ctx context.Context, commands []command, move *fenceMove) error {
	masters, err := w.sink.masters(ctx, topologyLife)
	if err != nil {
		return err
	}
	if !slices.Equal(masters.anchors, w.anchors) {
		return ErrFenced
	}
	for again := true; again; {
		calls := make([]call, len(w.anchors))
		for i := range calls {
			calls[i] = w.advanceCall(i, commands, move)
		}
		replies, err := w.sink.runAll(ctx, advanceScript, calls)
		if err != nil {
			return err
		}
		again = false
		for i, reply := range replies {
			if filters, differ := reply.Val().(string); differ {
				if err := w.learnFilters(i, filters); err != nil {
					return err
				}
				again = true
			} else if reply.Val() != int64(1) {
				return ErrFenced
			}
		}
	}
	if move != nil {
		w.expected = slices.Repeat([]string{move.progress}, len(w.anchors))
	}
	return nil
}

func (w *Writer) advanceCall(master int, commands []command, move *fenceMove) call {
	key := w.sink.fenceKey(w.anchors[master], w.partition)
	args := []any{w.expected[master], w.expected[master], w.listings[master].stored}
	if move != nil {
		args[1] = move.progress
		for _, c := range slices.Concat(commands, w.filterCommands(master, move.batch), w.fenceCommands(key, move.batch, move.progress)) {
			args = appendCommand(args, c)
		}
	}
	return call{[]string{key}, args}
}

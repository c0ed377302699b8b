package sink

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/internal/pace"
)

// A script with a shebang is refused whole when Redis is full, so it is never left
// half done. One that only frees memory or keeps the books must run even then.
const (
	unlessFull = "#!lua\n"
	evenIfFull = "#!lua flags=allow-oom\n"
)

// luaNow defines now, in milliseconds on Redis's clock.
const luaNow = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
`

// luaRun defines run(i), which runs the command that appendCommand put at ARGV[i],
// and skip(i), which does not. Both return the index after it.
const luaRun = `
local function skip(i) return i + ARGV[i] + 1 end
local function run(i)
  local after = skip(i)
  if after > i + 1 then redis.call(unpack(ARGV, i + 1, after - 1)) end
  return after
end
`

// luaMaxArgs keeps a command under the 8,000 items at which Lua's unpack fails.
const luaMaxArgs = 4000

// command is a Redis command's name and arguments, as go-redis takes them.
type command []any

func appendCommand(args []any, c command) []any { return append(append(args, len(c)), c...) }

// call is one run of a script.
type call struct {
	keys []string
	args []any
}

// migrationWait bounds how long calls wait for a slot that is being moved.
const migrationWait = 5 * time.Second

// runAll makes the calls in one pipeline, and returns a reply for each. A call may
// be made twice, as go-redis repeats those whose reply a cluster lost.
func (s *Sink) runAll(ctx context.Context, script *redis.Script, calls []call) ([]*redis.Cmd, error) {
	replies := make([]*redis.Cmd, len(calls))
	eval, deadline := script.EvalSha, time.Now().Add(migrationWait)
	err := pace.Until(ctx, 100*time.Millisecond, func() (bool, error) {
		pipe := s.client.Pipeline()
		for i, c := range calls {
			if replies[i] == nil {
				replies[i] = eval(ctx, pipe, c.keys, c.args...)
			}
		}
		_, _ = pipe.Exec(ctx) // each reply holds its own error
		done := true
		for i, reply := range replies {
			switch err := reply.Err(); {
			case err == nil || errors.Is(err, redis.Nil):
			case redis.HasErrorPrefix(err, "NOSCRIPT"):
				replies[i], done, eval = nil, false, script.Eval
			case isMigrating(err) && time.Now().Before(deadline):
				replies[i], done = nil, false
			default:
				return false, explain(err)
			}
		}
		return done, nil
	})
	if err != nil {
		return nil, err
	}
	return replies, nil
}

func isMigrating(err error) bool {
	_, moved := redis.IsMovedError(err)
	_, ask := redis.IsAskError(err)
	return moved || ask || redis.IsTryAgainError(err)
}

func (s *Sink) runOne(ctx context.Context, script *redis.Script, keys []string, args ...any) (*redis.Cmd, error) {
	replies, err := s.runAll(ctx, script, []call{{keys, args}})
	if err != nil {
		return nil, err
	}
	return replies[0], nil
}

// pipelined sends what queue adds in one pipeline. A nil reply is no error.
func (s *Sink) pipelined(ctx context.Context, queue func(redis.Pipeliner)) error {
	pipe := s.client.Pipeline()
	queue(pipe)
	return firstError(pipe.Exec(ctx))
}

func firstError(replies []redis.Cmder, execErr error) error {
	for _, reply := range replies {
		if err := reply.Err(); err != nil && !errors.Is(err, redis.Nil) {
			return explain(err)
		}
	}
	if errors.Is(execErr, redis.Nil) {
		return nil
	}
	return explain(execErr)
}

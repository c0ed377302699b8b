package sink

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/checkpoint"
)

// What daemons and commands tell each other goes through Redis, which all of them can reach.

var setScript = redis.NewScript(evenIfFull + `return redis.call('SET', KEYS[1], ARGV[1])`)

// RequestMove asks the capture to continue from somewhere else, now or when it next starts.
func (s *Sink) RequestMove(ctx context.Context, move checkpoint.Move) error {
	_, err := s.runOne(ctx, setScript, []string{s.bookKey("move")}, checkpoint.Encode(move))
	return err
}

// RequestedMove returns the move that no capture has made yet, or nil.
func (s *Sink) RequestedMove(ctx context.Context) (*checkpoint.Move, error) {
	stored, err := s.client.Get(ctx, s.bookKey("move")).Bytes()
	if errors.Is(err, redis.Nil) {
		return nil, nil
	} else if err != nil {
		return nil, explain(err)
	}
	move := new(checkpoint.Move)
	if err := checkpoint.Decode(stored, move); err != nil {
		return nil, fmt.Errorf("the Redis key %s: %w", s.bookKey("move"), err)
	}
	return move, nil
}

// MoveMade withdraws a request, unless another has replaced it.
func (s *Sink) MoveMade(ctx context.Context, move checkpoint.Move) error {
	_, err := s.runOne(ctx, deleteIfScript, []string{s.bookKey("move")}, checkpoint.Encode(move))
	return err
}

var leadScript = redis.NewScript(evenIfFull + `
local leader = redis.call('GET', KEYS[1]) or ARGV[1]
if leader == ARGV[1] then redis.call('SET', KEYS[1], leader, 'PX', ARGV[2]) end
return leader
`)

// Lead takes or renews the lead in a job for a while, and returns who has it. It keeps
// daemons from doing the same work; it is the fence that makes them harmless if they do.
func (s *Sink) Lead(ctx context.Context, job, candidate string, life time.Duration) (leader string, err error) {
	reply, err := s.runOne(ctx, leadScript, []string{s.bookKey("leader", job)}, candidate, life.Milliseconds())
	if err != nil {
		return "", err
	}
	return reply.Text()
}

// Resign gives up the lead in a job, if candidate has it.
func (s *Sink) Resign(ctx context.Context, job, candidate string) error {
	_, err := s.runOne(ctx, deleteIfScript, []string{s.bookKey("leader", job)}, candidate)
	return err
}

// KEYS[1] is a hash of reports, each after the time at which it lapses on Redis's clock.
// With ARGV (a node, its report, a life) it stores one; without, it returns those that hold.
var reportScript = redis.NewScript(evenIfFull + luaNow + `
if ARGV[1] then
  redis.call('HSET', KEYS[1], ARGV[1], string.format('%d ', now + ARGV[3]) .. ARGV[2])
end
local live, all = {}, redis.call('HGETALL', KEYS[1])
for i = 1, #all, 2 do
  local lapses, report = string.match(all[i + 1], '^(%d+) (.*)$')
  if tonumber(lapses) <= now then
    redis.call('HDEL', KEYS[1], all[i])
  elseif not ARGV[1] then
    live[#live + 1] = report
  end
end
return live
`)

// Report publishes a process's report on a subject, for a while. A life of 0 withdraws it.
func (s *Sink) Report(ctx context.Context, subject, node string, report []byte, life time.Duration) error {
	_, err := s.runOne(ctx, reportScript, []string{s.bookKey("reports", subject)}, node, report, life.Milliseconds())
	return err
}

// Reports returns the reports on a subject that have not lapsed.
func (s *Sink) Reports(ctx context.Context, subject string) ([]string, error) {
	reply, err := s.runOne(ctx, reportScript, []string{s.bookKey("reports", subject)})
	if err != nil {
		return nil, err
	}
	return reply.StringSlice()
}

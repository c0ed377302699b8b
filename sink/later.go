package sink

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/checkpoint"
)

// Chore is work on keys that follows a batch. It waits in Redis, in a sorted set
// scored by when it is due, so that it outlives the worker.
type Chore string

// The chores.
const (
	DeleteAgain Chore = "delete-again"
	Reload      Chore = "reload"
)

// Task is a chore to be done on some keys of a cache.
type Task struct {
	ID    string   `json:"id"` // keeps equal tasks apart
	Cache string   `json:"cache"`
	Keys  []string `json:"keys"`

	stored string
}

func (s *Sink) choreKey(chore Chore) string { return s.bookKey("later", string(chore)) }

func (s *Sink) taskCommands(chore Chore, cache string, keys []string, delay time.Duration) []command {
	if len(keys) == 0 {
		return nil
	}
	task := checkpoint.Encode(Task{ID: rand.Text(), Cache: cache, Keys: keys})
	return []command{{"zadd", s.choreKey(chore), time.Now().Add(delay).UnixMilli(), task}}
}

func (s *Sink) laterCommands(b *Batch) (commands []command) {
	for _, cache := range b.Caches {
		var again, reload []string
		for i := range cache.Ops {
			op := &cache.Ops[i]
			if op.Reload {
				reload = append(reload, op.Key)
			}
			if cache.Cache.DeleteAgainAfter > 0 {
				again = append(again, op.Key)
			}
		}
		commands = append(commands, s.taskCommands(Reload, cache.Cache.Name, reload, 0)...)
		commands = append(commands, s.taskCommands(DeleteAgain, cache.Cache.Name, again, cache.Cache.DeleteAgainAfter)...)
	}
	return commands
}

var enqueueScript = redis.NewScript(evenIfFull + luaRun + `run(1)`)

func (s *Sink) enqueue(ctx context.Context, commands []command) error {
	calls := make([]call, len(commands))
	for i, c := range commands {
		calls[i] = call{[]string{fmt.Sprint(c[1])}, appendCommand(nil, c)}
	}
	_, err := s.runAll(ctx, enqueueScript, calls)
	return err
}

// QueueReload has keys of a cache loaded from MySQL soon.
func (s *Sink) QueueReload(ctx context.Context, cache string, keys []string) error {
	return s.enqueue(ctx, s.taskCommands(Reload, cache, keys, 0))
}

// Tasks returns up to limit of the tasks that are due, oldest first. They stay queued until Done.
func (s *Sink) Tasks(ctx context.Context, chore Chore, limit int) ([]Task, error) {
	due, err := s.client.ZRangeArgs(ctx, redis.ZRangeArgs{
		Key: s.choreKey(chore), ByScore: true, Start: "-inf", Stop: time.Now().UnixMilli(), Count: int64(limit),
	}).Result()
	if err != nil {
		return nil, explain(err)
	}
	tasks := make([]Task, len(due))
	for i, stored := range due {
		if err := checkpoint.Decode([]byte(stored), &tasks[i]); err != nil {
			return nil, fmt.Errorf("the Redis key %s: %w", s.choreKey(chore), err)
		}
		tasks[i].stored = stored
	}
	return tasks, nil
}

// Done takes tasks off their queue.
func (s *Sink) Done(ctx context.Context, chore Chore, tasks []Task) error {
	members := make([]any, len(tasks))
	for i, task := range tasks {
		members[i] = task.stored
	}
	return explain(s.client.ZRem(ctx, s.choreKey(chore), members...).Err())
}

// LastDue returns when the last queued task of a chore is due, or the zero time if there is none.
func (s *Sink) LastDue(ctx context.Context, chore Chore) (time.Time, error) {
	last, err := s.client.ZRangeWithScores(ctx, s.choreKey(chore), -1, -1).Result()
	if len(last) == 0 {
		return time.Time{}, explain(err)
	}
	return time.UnixMilli(int64(last[0].Score)), nil
}

// DueBy counts the queued tasks of a chore that are due by a time.
func (s *Sink) DueBy(ctx context.Context, chore Chore, by time.Time) (int64, error) {
	count, err := s.client.ZCount(ctx, s.choreKey(chore), "-inf", strconv.FormatInt(by.UnixMilli(), 10)).Result()
	return count, explain(err)
}

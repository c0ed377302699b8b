package sink

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/checkpoint"
)

// ErrFenced says that a partition's fence is not where its writer left it: Redis
// lost writes, or another worker moved it. Open the partition again, and go on
// from where the fence says.
var ErrFenced = errors.New("the fence in Redis is not where this worker left it")

// Writer applies one partition's batches. It serves one goroutine, and is of no
// use after an error.
//
// A batch takes effect only if the fence is still what the writer expects. So one
// that arrives late, from a replaced worker or a timed-out connection, does nothing.
type Writer struct {
	sink      *Sink
	partition int
	anchors   []string
	expected  []string // the stored progress on each master; empty where there is none
	stamp     int64
	term      *checkpoint.Term // what every master's fence holds; nil before the first batch

	conn      *redis.Conn // on a plain server: it has WATCHed the fence since last reading it
	hasMSETEX bool
	list      commandList
}

// stampLead puts a writer's stamps above those that its predecessor may still send.
const stampLead = 1024

// OpenPartition returns a writer for a partition, and the fence to go on from: that
// of the master which has applied least, or nil if any master has none.
func (s *Sink) OpenPartition(ctx context.Context, partition int) (*Writer, *Fence, error) {
	masters, err := s.masters(ctx, 0)
	if err != nil {
		return nil, nil, err
	}
	w := &Writer{sink: s, partition: partition, anchors: masters.anchors, stamp: time.Now().UnixMicro()}
	var slowest *Fence
	for _, anchor := range w.anchors {
		key := s.fenceKey(anchor, partition)
		fields, err := s.client.HGetAll(ctx, key).Result()
		if err != nil {
			return nil, nil, explain(err)
		}
		fence, err := s.parseFence(key, partition, fields)
		if err != nil {
			return nil, nil, err
		}
		w.expected = append(w.expected, fields[progressField])
		if fence != nil {
			w.stamp = max(w.stamp, fence.Stamp+stampLead)
			if slowest == nil || fence.behind(slowest) {
				slowest = fence
			}
		}
	}
	if slices.Contains(w.expected, "") {
		slowest = nil
	}
	if s.single != nil {
		w.conn = s.single.Conn()
		// Without its arguments the command fails either way, but for a different reason.
		w.hasMSETEX = redis.HasErrorPrefix(w.conn.Do(ctx, "msetex").Err(), "wrong number of arguments")
		if err := w.Check(ctx); err != nil {
			w.Close()
			return nil, nil, err
		}
	}
	return w, slowest, nil
}

// Close releases the writer's connection.
func (w *Writer) Close() {
	if w.conn != nil {
		// The connection goes back to the pool, where a WATCH left on it harms no one: each writer starts with UNWATCH.
		_ = w.conn.Close()
	}
}

// Check returns ErrFenced if the fence has moved. Call it while idle, to notice that Redis lost writes.
func (w *Writer) Check(ctx context.Context) error {
	if w.conn != nil {
		pipe := w.conn.Pipeline()
		pipe.Do(ctx, "unwatch")
		progress := w.watch(ctx, pipe)
		if err := firstError(pipe.Exec(ctx)); err != nil {
			return err
		}
		return fencedUnless(progress.Val() == w.expected[0])
	}
	return w.advance(ctx, nil, nil)
}

func (w *Writer) watch(ctx context.Context, pipe redis.Pipeliner) *redis.StringCmd {
	key := w.sink.fenceKey("", w.partition)
	pipe.Do(ctx, "watch", key)
	return pipe.HGet(ctx, key, progressField)
}

func fencedUnless(expected bool) error {
	if !expected {
		return ErrFenced
	}
	return nil
}

// Apply writes a batch and moves the fence. If Redis is full it deletes the batch's
// keys instead of storing them, and reports that.
func (w *Writer) Apply(ctx context.Context, b *Batch) (full bool, err error) {
	w.stamp++
	b.Progress.Stamp = w.stamp
	progress := string(checkpoint.Encode(b.Progress))
	apply := w.applyToCluster
	if w.conn != nil {
		apply = w.applyToServer
	}
	if err = apply(ctx, b, progress, false); IsFull(err) {
		b.onlyDelete()
		full, err = true, apply(ctx, b, progress, true)
	}
	if err == nil {
		w.term = b.Term
	}
	return full, err
}

// fenceCommands returns the commands that move the fence at key past a batch.
func (w *Writer) fenceCommands(key string, b *Batch, progress string) []command {
	move := command{"hset", key, progressField, progress}
	if b.Term != w.term {
		move = append(move, termField, checkpoint.Encode(b.Term))
	}
	commands := []command{move}
	for _, cause := range b.Causes {
		cause.Stamp = w.stamp
		fingerprint := cause.Cache.Fingerprint()
		commands = append(commands,
			command{"hset", key, causePrefix + fingerprint, checkpoint.Encode(cause)},
			command{"hsetnx", key, sincePrefix + fingerprint, checkpoint.Encode(Since{Stamp: w.stamp, Time: cause.RightAsOf})})
	}
	return commands
}

// applyToServer sends the batch as one transaction, which costs Redis half of what
// a script would, and watches the fence for the next in the same round trip.
func (w *Writer) applyToServer(ctx context.Context, b *Batch, progress string, full bool) error {
	w.list.reset(b)
	for _, cache := range b.Caches {
		w.list.add(w.sink, cache, w.hasMSETEX)
	}
	commands := append(w.list.commands, w.sink.laterCommands(b)...)
	if full { // a full Redis refuses to queue even a DEL in a transaction
		if err := w.advance(ctx, commands, &fenceMove{b, progress}); err != nil {
			return err
		}
		return w.Check(ctx)
	}
	commands = append(commands, w.fenceCommands(w.sink.fenceKey("", w.partition), b, progress)...)
	for {
		pipe := w.conn.Pipeline()
		pipe.Do(ctx, "multi")
		for _, c := range commands {
			_ = pipe.Process(ctx, redis.NewStatusCmd(ctx, c...))
		}
		exec := pipe.Do(ctx, "exec")
		stored := w.watch(ctx, pipe)
		if err := firstError(pipe.Exec(ctx)); err != nil {
			return err
		}
		results, _ := exec.Slice()
		for _, result := range results {
			if err, failed := result.(error); failed {
				// The fence has passed a write that failed. Without it, every cache is resynced.
				return errors.Join(explain(err), w.conn.Del(ctx, w.sink.fenceKey("", w.partition)).Err())
			}
		}
		if len(results) > 0 {
			w.expected[0] = progress
			return fencedUnless(stored.Val() == progress)
		}
		// A sweep that clears a cause also trips the WATCH, but leaves the progress as it was.
		if stored.Val() != w.expected[0] {
			return ErrFenced
		}
	}
}

// advanceScript runs commands if the fence at KEYS[1] holds ARGV[1]. ARGV[2] is what
// they make it hold, so that a repeated call succeeds and does nothing.
var advanceScript = redis.NewScript(evenIfFull + luaRun + `
local stored = redis.call('HGET', KEYS[1], '` + progressField + `') or ''
if stored == ARGV[2] then return 1 end
if stored ~= ARGV[1] then return 0 end
local i = 3
while i <= #ARGV do i = run(i) end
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
	calls := make([]call, len(w.anchors))
	for i, anchor := range w.anchors {
		key := w.sink.fenceKey(anchor, w.partition)
		args := []any{w.expected[i], w.expected[i]}
		if move != nil {
			w.expected[i], args[1] = move.progress, move.progress
			for _, c := range slices.Concat(commands, w.fenceCommands(key, move.batch, move.progress)) {
				args = appendCommand(args, c)
			}
		}
		calls[i] = call{[]string{key}, args}
	}
	replies, err := w.sink.runAll(ctx, advanceScript, calls)
	if err != nil {
		return err
	}
	return fencedUnless(!slices.ContainsFunc(replies, func(reply *redis.Cmd) bool { return reply.Val() != int64(1) }))
}

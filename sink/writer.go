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
	listings  []listing
	furthest  checkpoint.Place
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
	w.listings = make([]listing, len(w.anchors)) // the first batch learns them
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
			w.furthest = slices.MaxFunc([]checkpoint.Place{w.furthest, fence.Place, fence.Furthest}, checkpoint.Place.Compare)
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

// Furthest returns the last place that any master may have applied before the writer was opened.
func (w *Writer) Furthest() checkpoint.Place { return w.furthest }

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
		watched := w.watch(ctx, pipe)
		if err := firstError(pipe.Exec(ctx)); err != nil {
			return err
		}
		return watched()
	}
	return w.advance(ctx, nil, nil)
}

// watch queues a WATCH of the fence. Once the pipeline has run, the result returns ErrFenced unless it is as expected.
func (w *Writer) watch(ctx context.Context, pipe redis.Pipeliner) func() error {
	key := w.sink.fenceKey("", w.partition)
	pipe.Do(ctx, "watch", key)
	fields := askFence(ctx, pipe, key)
	return func() error {
		progress, filters := fields()
		if progress != w.expected[0] {
			return ErrFenced
		}
		return w.learnFilters(0, filters)
	}
}

// Apply writes a batch and moves the fence. If Redis is full it deletes the batch's
// keys instead of storing them, and reports that.
func (w *Writer) Apply(ctx context.Context, b *Batch) (full bool, err error) {
	w.stamp++
	b.Progress.Stamp, b.Progress.Furthest = w.stamp, checkpoint.Place{}
	if w.furthest.After(b.Progress.Place) {
		b.Progress.Furthest = w.furthest
	}
	if err := w.joinCauses(ctx, b); err != nil {
		return false, err
	}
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
	w.list.commands = append(w.list.commands, w.sink.laterCommands(b)...)
	commands := w.list.commands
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
		for _, c := range append(commands, w.filterCommands(0, b)...) {
			_ = pipe.Process(ctx, redis.NewStatusCmd(ctx, c...))
		}
		exec := pipe.Do(ctx, "exec")
		watched := w.watch(ctx, pipe)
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
			return watched()
		}
		// A sweep that clears a cause, or a build that lists a filter, also trips the WATCH, but leaves the progress as it was.
		if err := watched(); err != nil {
			return err
		}
	}
}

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

package sink

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"
)

// applyToServer sends the batch as one transaction, which costs Redis half of what
// a script would, and watches the fence for the next in the same round trip.
func (w *Writer) applyToServer(ctx context.Context, b *Batch, progress string, full bool) error {
	w.list.reset()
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

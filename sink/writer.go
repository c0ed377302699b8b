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
	w.expected = make([]string, len(w.anchors))
	var slowest *Fence
	for master, anchor := range w.anchors {
		fence, err := s.readFence(ctx, anchor, partition)
		if err != nil {
			return nil, nil, err
		}
		if fence != nil {
			w.expected[master] = fence.stored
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

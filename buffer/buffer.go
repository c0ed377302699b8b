// Package buffer is the durable write-behind queue: a write is acknowledged once it is on
// disk, and reaches MySQL exactly once, or is parked with MySQL's reason.
//
// One process owns the writes of all of a deployment's caches, in one log, so that a parent
// row is inserted before its child whichever caches they belong to.
//
// A write passes four points, in this order:
//
//  1. Durable. One goroutine takes all waiting requests as a turn. It checks each against its row
//     with the pending writes laid over it, appends them with one fsync, and then answers.
//     Reads of keys with pending writes take the same turns, which makes both linearizable.
//  2. Flushed. The transaction that makes the change also moves this store's sequence number in
//     cachesync.buffers. Whatever happened to that transaction, the number says where to go on.
//  3. Settled. Its key has been deleted from Redis since, so ordinary reads are right again.
//  4. Trimmed, ten minutes later. Until then a failover that takes the number back has it flushed again.
package buffer

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/health"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/internal/write"
	"github.com/cachesync/cachesync/sink"
)

// Options say what a Buffer works with.
type Options struct {
	Config *config.Config
	Source *source.Source
	Sink   *sink.Sink
	Log    *slog.Logger

	// Address is this process's gateway. Without one the buffer takes no writes, and only drains.
	Address string

	// SawOwner, if set, is told the address of another process that owns the writes.
	SawOwner func(address string)

	// Forget, if set, drops a key from this process's local tier, which may not have heard yet that it was deleted.
	Forget func(cache, key string)
}

// Buffer is one store and its flusher. It is safe for concurrent use.
type Buffer struct {
	Options
	store   store
	fs      vfs.FS
	catalog *write.Catalog
	run     string // tells this process from any other that has had the store, or a copy of it

	jobs    chan *job
	stopped chan struct{} // closed once no job will be taken
	hurry   chan struct{} // asks for a flush at once
	written chan struct{} // ends the sleep of a flusher that had nothing to flush

	turn  sync.Mutex // held through a turn; taken after round
	rows  rows
	round chan struct{} // a lock, held by whoever flushes or changes parked writes; it guards flusher
	flusher

	mu     sync.Mutex // taken last
	meta   meta
	end    uint64 // the offset after the last entry
	start  uint64 // that of the first one that is not settled
	parked tally
	broken error // a write to the store failed, so what it holds is known only after a restart

	serving              atomic.Bool  // it is the owner, and takes writes. It is cleared during no turn
	diskRoom             atomic.Int64 // bytes that may still be written
	mysqlSlow, redisSlow atomic.Bool  // turns do without the server until it is seen to answer
	accepted, commits    atomic.Uint64
}

// Dir returns where a configuration's buffer is stored.
func Dir(cfg *config.Config) string { return filepath.Join(cfg.DataDir, "buffer") }

// Open opens or makes the store. A damaged one is refused, and left as it is.
func Open(options Options) (*Buffer, error) { return open(options, &pebble.Options{FS: vfs.Default}) }

func open(options Options, storage *pebble.Options) (*Buffer, error) {
	b := &Buffer{
		Options: options, fs: storage.FS, catalog: write.NewCatalog(options.Source), run: rand.Text(),
		jobs: make(chan *job, maxTurn), stopped: make(chan struct{}),
		hurry: make(chan struct{}, 1), written: make(chan struct{}, 1), round: make(chan struct{}, 1),
	}
	b.rows.init(options.Sink)
	var err error
	if b.store, err = openStore(Dir(b.Config), storage, b.Log); err != nil {
		return nil, err
	}
	if b.meta, b.end, err = b.store.recover(b.Config.Name); err == nil {
		err = errors.Join(b.measure(), b.recountParked(), b.checkDisk())
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the store %s: %w", Dir(b.Config), err), b.Close())
	}
	return b, nil
}

// Close closes the store, once Run and every other call have returned.
func (b *Buffer) Close() error { return b.store.db.Close() }

// Run takes writes and flushes them until the context ends. It calls ready once it knows
// whether it is the owner.
func (b *Buffer) Run(ctx context.Context, monitor *health.Monitor, ready func()) error {
	var group sync.WaitGroup
	defer group.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group.Go(func() { b.takeTurns(ctx) })
	group.Go(func() { _ = monitor.Keep(ctx, "buffer upkeep", b.upkeep) })
	return monitor.Keep(ctx, "buffer", func(ctx context.Context, job *health.Job) error { return b.keepFlushing(ctx, job, ready) })
}

func (b *Buffer) snapshot() meta {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.meta
}

// update changes the meta and saves it. The caller holds round.
func (b *Buffer) update(how *pebble.WriteOptions, change func(*meta)) error {
	b.mu.Lock()
	change(&b.meta)
	m := b.meta
	b.mu.Unlock()
	return b.store.save(m, how)
}

// lock takes round, and returns what gives it back.
func (b *Buffer) lock(ctx context.Context) (unlock func(), err error) {
	select {
	case b.round <- struct{}{}:
		return func() { <-b.round }, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("a flush is waiting for MySQL: %w", ctx.Err())
	}
}

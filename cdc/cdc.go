// Package cdc reads MySQL's binlog and gives out changes that are committed and
// visible. It is the only importer of go-mysql.
package cdc

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/source"
)

// Options say what to capture.
type Options struct {
	Name   string // of the deployment
	MySQL  config.MySQL
	Source *source.Source
	Server source.Server // the one that From belongs to
	Term   *checkpoint.Term
	From   checkpoint.Checkpoint

	// Whole asks for every column that a cache uses, in both images, and for origins.
	Whole bool

	// MarkGap is the least time between marks. With MarkChanges, every batch of changes has one all the same.
	MarkGap     time.Duration
	MarkChanges bool

	// ReadOnly is for a reader that only watches. It writes no heartbeat, so on a server
	// without MySQL's GTIDs a change may be given out before it is visible.
	ReadOnly bool

	// Tick is how often MySQL's clock is read, and so how often a mark comes when nothing else does.
	Tick time.Duration
}

// queuedChunks is how far reading may run ahead of the barrier.
const queuedChunks = 4

// Run gives emit the stream from a checkpoint on, beginning with a mark, until the
// context ends or an error occurs. emit may keep what it is given.
//
// After an *UnreadableError, running again from the last mark is of no use.
func Run(ctx context.Context, options Options, emit func([]Change) error) error {
	gtids, err := parseGTIDSet(options.Server, options.From.GTID)
	if err != nil {
		return &UnreadableError{"the checkpoint's GTIDs are not of this kind of server"}
	}
	barrier := &barrier{db: options.Source.DB(), name: options.Name, readOnly: options.ReadOnly}
	tables := &tables{Options: options, watch: NewWatch(options.Term), barrier: barrier}
	// This also waits for commits that lie before the checkpoint and were never given
	// out, as at a first start. The resync that stands for them must see them.
	if err := tables.loadCatalog(ctx); err != nil {
		return err
	}

	at := options.From
	at.Follows = checkpoint.Place{}
	chunks, samples := make(chan chunk, queuedChunks), make(chan source.Sample, 1)
	reader := &reader{Options: options, tables: tables, out: chunks, at: at, gtids: gtids, prepared: map[string]*transaction{}}
	releaser := &releaser{Options: options, barrier: barrier, emit: emit, at: &at, time: at.Time}

	// The reader's error waits until what it has read is given out.
	var readErr error
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(chunks)
		readErr = reader.run(ctx)
		return nil
	})
	group.Go(func() error { return sample(ctx, options, samples) })
	group.Go(func() error {
		if err := releaser.run(ctx, chunks, samples); err != nil {
			return err
		}
		return readErr
	})
	return group.Wait()
}

// sample reads the source's clock and position at each tick, and checks that it is still the same server.
func sample(ctx context.Context, options Options, samples chan<- source.Sample) error {
	return pace.Every(ctx, options.Tick, func() error {
		timed, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		present, err := options.Source.Sample(timed)
		if err != nil {
			return err
		}
		if present.Server.ID != options.Server.ID {
			return errOtherServer
		}
		select {
		case samples <- present:
		default:
		}
		return nil
	})
}

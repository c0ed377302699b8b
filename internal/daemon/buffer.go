package daemon

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/buffer"
	"github.com/cachesync/cachesync/internal/admin"
	"github.com/cachesync/cachesync/internal/disk"
	"github.com/cachesync/cachesync/internal/gateway"
	"github.com/cachesync/cachesync/internal/health"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/status"
	"github.com/cachesync/cachesync/internal/write"
)

// startBuffer runs the write-behind buffer, if this process could own it or has done so before:
// what is on disk is flushed whatever the configuration now says. front may be nil.
func (d *daemon) startBuffer(ctx context.Context, group *errgroup.Group, front *gateway.Gateway) (handOver func()) {
	options := buffer.Options{Config: d.Config, Source: d.Source, Sink: d.Sink, Log: d.Log}
	if front != nil && d.Config.WritesBehind() {
		options.Address, options.SawOwner = write.Address(d.Config.Gateway), front.Writes.Learn
		options.Forget = func(name, key string) {
			if cache := front.Reader.Cache(name); cache != nil {
				cache.Forget(key)
			}
		}
	} else if _, err := os.Stat(buffer.Dir(d.Config)); errors.Is(err, os.ErrNotExist) {
		return func() {}
	}
	ready, listening := d.part(), d.part()
	group.Go(func() error {
		b, err := d.openBuffer(ctx, options, func() { ready(); listening() })
		if b == nil {
			return err
		}
		if d.buffer.Store(b); options.Address != "" {
			front.Writes.Attach(b)
		}
		jobs, ctx := errgroup.WithContext(ctx)
		jobs.Go(func() error { return b.Run(ctx, d.monitor, ready) })
		jobs.Go(func() error {
			return d.monitor.Keep(ctx, "admin socket", func(ctx context.Context, job *health.Job) error {
				defer listening() // writes do not need the socket
				return admin.Serve(ctx, d.Config.DataDir, b, func() { job.Working(); listening() })
			})
		})
		return jobs.Wait()
	})
	return func() {
		limited, cancel := context.WithTimeout(ctx, drainFor)
		defer cancel()
		if b := d.buffer.Load(); b != nil {
			if err := b.HandOver(limited); err != nil {
				d.Log.Warn("stopping as the write buffer's owner; its writes are on disk, and the next start flushes them", "error", err)
			}
		}
	}
}

// openBuffer waits, as a standby, for a store that another process has open. It returns nil if the context ends first.
func (d *daemon) openBuffer(ctx context.Context, options buffer.Options, ready func()) (b *buffer.Buffer, err error) {
	for {
		if b, err = buffer.Open(options); !errors.Is(err, disk.ErrInUse) {
			return b, err
		}
		if ready(); pace.Sleep(ctx, reportEvery/4) != nil {
			return nil, nil
		}
	}
}

// closeBuffer is called once nothing else of the daemon runs.
func (d *daemon) closeBuffer() {
	if b := d.buffer.Load(); b != nil {
		_ = b.Close() // all that matters was synced
	}
}

func (d *daemon) reportBuffer(node *status.Node) {
	if b := d.buffer.Load(); b != nil {
		state, _ := b.Status() // the flusher reports a store that cannot be read
		node.Buffer = &state
	}
}

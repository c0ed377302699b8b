package daemon

import (
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/gateway"
	"github.com/cachesync/cachesync/internal/health"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/reader"
	"github.com/cachesync/cachesync/internal/status"
	"github.com/cachesync/cachesync/internal/write"
)

const preloadWaitsFor = 30 * time.Second

// startGateway does not wait for the servers, since reads go on while one of them is down.
// finish returns once the requests under way have been answered.
func (d *daemon) startGateway(ctx context.Context, group *errgroup.Group) (finish func()) {
	if !d.has(deployment.Gateway) {
		return d.startBuffer(ctx, group, nil)
	}
	reads := reader.Open(d.Config, d.Source, d.Sink)
	writes := write.NewRouter(d.Config, d.Source, d.Sink)
	writes.Intercept(reads)
	d.gateway = gateway.New(gateway.Options{Config: d.Config, Reader: reads, Writes: writes, Version: d.Version})
	handOver := d.startBuffer(ctx, group, d.gateway)

	ctx, stop := context.WithCancel(ctx)
	jobs, ctx := errgroup.WithContext(ctx)
	listening, preloaded := d.part(), d.part()
	jobs.Go(func() error {
		return d.monitor.Keep(ctx, "gateway", func(ctx context.Context, job *health.Job) error {
			listener, err := net.Listen("tcp", d.Config.Gateway.Listen)
			if err != nil {
				return fmt.Errorf("%w: free the address, or set another in `gateway.listen`", err)
			}
			job.Working()
			listening()
			d.gateway.Serve(ctx, listener, job)
			return nil
		})
	})
	jobs.Go(func() error {
		d.awaitOwnStream(ctx, reads)
		return d.monitor.Keep(ctx, "preload", func(ctx context.Context, _ *health.Job) error {
			err := reads.Preload(ctx)
			if err == nil {
				preloaded()
			}
			return err
		})
	})
	jobs.Go(func() error {
		d.watchReads(ctx, reads)
		return nil
	})
	group.Go(func() error {
		defer reads.Close()
		defer writes.Close()
		return jobs.Wait()
	})
	return func() {
		handOver() // while the gateway still answers, or others would take this process for dead
		stop()
		_ = jobs.Wait() // the group has the error
	}
}

// awaitOwnStream gives a stream that starts with this daemon time to catch up, as a cache that is behind is not preloaded.
func (d *daemon) awaitOwnStream(ctx context.Context, reads *reader.Reader) {
	preloads := slices.ContainsFunc(d.Config.Caches, func(c *config.Cache) bool { return c.Local != nil && c.Local.Preload != "" })
	if !preloads || !d.has(deployment.Capture) && !d.has(deployment.Apply) {
		return
	}
	limited, cancel := context.WithTimeout(ctx, preloadWaitsFor)
	defer cancel()
	if err := reads.Wait(limited); err != nil && ctx.Err() == nil {
		d.Log.Warn("the stream has not caught up, so local tiers may start empty", "error", err)
	}
}

// watchReads makes it a problem of the daemon's when reads go round Redis or the local tiers.
func (d *daemon) watchReads(ctx context.Context, reads *reader.Reader) {
	job := d.monitor.Job("reads")
	_ = pace.Every(ctx, reportEvery, func() error {
		if err := reads.Problem(); err != nil {
			job.Failing(err)
		} else {
			job.Working()
		}
		return nil
	})
}

func (d *daemon) reportGateway(node *status.Node) {
	if d.gateway == nil {
		return
	}
	node.Gateway, node.Reads = new(d.gateway.Stats()), map[string]reader.Stats{}
	for _, cache := range d.gateway.Reader.Caches() {
		node.Reads[cache.Config.Name] = cache.Stats()
	}
}

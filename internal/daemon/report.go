package daemon

import (
	"context"
	"time"

	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/status"
)

const (
	reportEvery = time.Second
	reportLife  = 4 * reportEvery
)

// report publishes the daemon's state for `cachesync status` on any machine.
func (d *daemon) report(ctx context.Context) error {
	node, last := status.Node{Name: d.name, Version: d.Version, Started: d.started, Roles: d.Roles}, time.Now()
	_ = pace.Every(ctx, reportEvery, func() error {
		stats := &d.pipeline.Stats
		applied := stats.Applied.Load()
		node.AppliedPerSecond, last = float64(applied-node.Applied)/time.Since(last).Seconds(), time.Now()
		node.Capturing, node.Partitions = stats.Capturing.Load(), stats.Partitions.Load()
		node.Captured, node.Applied, node.Resyncs = stats.Captured.Load(), applied, d.sweeper.Sweeps.Load()
		d.reportGateway(&node)
		d.reportBuffer(&node)
		node.Audits = d.sweeper.Audits()
		node.Problems = d.monitor.Problems()
		_ = node.Publish(ctx, d.Sink, reportLife) // the jobs that need Redis say when it is down
		return nil
	})
	detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = node.Publish(detached, d.Sink, 0) // it lapses anyway
	return nil
}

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

// report publishes the daemon's state for `cachesync status` on any machine: each second, and as soon as it is ready.
func (d *daemon) report(ctx context.Context) error {
	node := status.Node{Reported: time.Now()}
	for ready := d.ready; ctx.Err() == nil; {
		last := node
		node = d.node()
		node.AppliedPerSecond = float64(node.Applied-last.Applied) / max(node.Reported.Sub(last.Reported), time.Millisecond).Seconds()
		_ = node.Publish(ctx, d.Sink, reportLife) // the jobs that need Redis say when it is down
		select {
		case <-ready:
			ready = nil
		case <-time.After(pace.Beat(reportEvery)):
		case <-ctx.Done():
		}
	}
	detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = node.Publish(detached, d.Sink, 0) // it lapses anyway
	return nil
}

// node reads the daemon's counters. It asks no server.
func (d *daemon) node() status.Node {
	stats := &d.pipeline.Stats
	node := status.Node{
		Name: d.name, Version: d.Version, Started: d.started, Reported: time.Now(), Roles: d.Roles,
		Starting: d.unready.Load() > 0, Capturing: stats.Capturing.Load(), Partitions: stats.Partitions.Load(),
		Captured: stats.Captured.Load(), Applied: stats.Applied.Load(), Resyncs: d.sweeper.Sweeps.Load(), Rewinds: stats.Rewinds.Load(),
		Audits: d.sweeper.Audits(), Problems: d.monitor.Problems(),
	}
	d.reportGateway(&node)
	d.reportBuffer(&node)
	return node
}

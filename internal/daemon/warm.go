package daemon

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/internal/broker"
	"github.com/cachesync/cachesync/internal/warm"
)

// startWarming does not bear on readiness: a cold cache is right, only slow.
func (d *daemon) startWarming(ctx context.Context, group *errgroup.Group) {
	warmer := warm.New(d.Deployment, d.name)
	group.Go(func() error { return warmer.Schedule(ctx, d.monitor) })
	if d.Broker == nil {
		return
	}
	group.Go(func() error {
		return d.pipeline.InGroup(ctx, d.Broker, d.Broker.WarmGroup, d.Broker.Warm, func(ctx context.Context, share *broker.Share) error {
			return warmer.Serve(ctx, d.monitor, share)
		})
	})
}

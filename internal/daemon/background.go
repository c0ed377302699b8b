package daemon

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/internal/filterbuild"
	"github.com/cachesync/cachesync/internal/roster"
	"github.com/cachesync/cachesync/internal/sweep"
)

// background is the work that one daemon does for all.
type background struct {
	*sweep.Sweeper
	filters filterbuild.Keeper
	duties  *roster.Roster
}

func (d *daemon) background() background {
	return background{d.sweeper, filterbuild.Keeper{Source: d.Source, Sink: d.Sink, Monitor: d.monitor}, roster.New(d.Sink, d.monitor)}
}

// Run works until the context ends.
func (b background) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return b.Sweeper.Run(ctx, b.duties) })
	group.Go(func() error { return b.filters.Run(ctx, b.duties) })
	return group.Wait()
}

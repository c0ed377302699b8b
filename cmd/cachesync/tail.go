package main

import (
	"bufio"
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/pipeline"
)

func (a *app) tailCommand() *cobra.Command {
	return a.reporting(&cobra.Command{
		Use:   "tail [CACHE]",
		Short: "Print changes as they happen, and the keys that they touch",
		Long: `Print changes as they happen, and the keys that they touch, one JSON line each, until interrupted.
It reads the binlog itself, needs no daemon and writes nothing anywhere, so it is the dry run.`,
		Example: `  cachesync tail
  cachesync tail user | jq -r '.keys[]?.key'`,
		Args: cobra.MaximumNArgs(1),
		RunE: a.with(0, func(ctx context.Context, d *deployment.Deployment, args []string) (err error) {
			if d.Config.Caches, err = namedCaches(d, args); err != nil {
				return err
			}
			return untilInterrupted(ctx, a.tail(ctx, d))
		}),
	})
}

func (a *app) tail(ctx context.Context, d *deployment.Deployment) error {
	if err := d.PingMySQL(ctx); err != nil {
		return err
	}
	fits, err := d.Fits(ctx)
	if err != nil {
		return err
	}
	for _, fit := range fits {
		if fit.Fault != nil {
			return fit.Fault
		}
	}
	out := bufio.NewWriter(os.Stdout)
	started := func(from checkpoint.Position) { a.log.Info("following the binlog", "from", from) }
	return (&pipeline.Pipeline{Config: d.Config, Source: d.Source}).Tail(ctx, started, func(effects []pipeline.Effect) error {
		for _, effect := range effects {
			if err := printJSON(out, effect); err != nil {
				return err
			}
		}
		return out.Flush()
	})
}

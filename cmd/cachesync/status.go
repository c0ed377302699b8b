package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/status"
)

const clearScreen = "\x1b[H\x1b[2J"

func (a *app) statusCommand() *cobra.Command {
	var watch bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show positions, lag, daemons, caches, and what is wrong",
		Long:  "Show positions, lag, daemons, caches, and what is wrong. The exit code is 1 if anything is.",
		Example: `  cachesync status --watch
  cachesync status --json | jq .lag_seconds`,
		Args: cobra.NoArgs,
		RunE: a.with(checkpointStores, func(ctx context.Context, d *deployment.Deployment, _ []string) error {
			if watch {
				return a.watchStatus(ctx, d)
			}
			state := status.Collect(ctx, d)
			return verdict(report(a, state, state.Print), len(state.Problems) == 0)
		}),
	}
	cmd.Flags().BoolVar(&watch, "watch", false, "show it again each second, until interrupted")
	return a.reporting(cmd)
}

func (a *app) watchStatus(ctx context.Context, d *deployment.Deployment) error {
	between := "\n"
	if term.IsTerminal(int(os.Stdout.Fd())) {
		between = clearScreen
	}
	return untilInterrupted(ctx, pace.Every(ctx, time.Second, func() error {
		state := status.Collect(ctx, d)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return report(a, state, func(w io.Writer) {
			fmt.Fprint(w, between)
			state.Print(w)
		})
	}))
}

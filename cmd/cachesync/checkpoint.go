package main

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/move"
	"github.com/cachesync/cachesync/internal/status"
)

// checkpointStores are the sections that say where checkpoints are kept.
const checkpointStores = config.UseKafka | config.UseDataDir

func (a *app) checkpointCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "checkpoint",
		Short: "Show or change where capture goes on from",
		Long: `Show or change where capture goes on from, with the daemon running or stopped.
A change is previewed first, and resyncs every cache, so none can leave a stale key.`,
		Example: `  cachesync checkpoint show
  cachesync checkpoint set --time 2027-01-02T09:00:00Z`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usage("say which: show, history, set, reset, export or import")
		},
	}
	cmd.AddCommand(a.showCommand(), a.historyCommand(), a.setCommand(), a.resetCommand(), a.exportCommand(), a.importCommand())
	return cmd
}

func (a *app) showCommand() *cobra.Command {
	return a.reporting(&cobra.Command{
		Use:     "show",
		Short:   "Show the capture's position, each partition's, and the binlog retention left",
		Example: `  cachesync checkpoint show --json | jq .capture.position`,
		Args:    cobra.NoArgs,
		RunE: a.with(checkpointStores, func(ctx context.Context, d *deployment.Deployment, _ []string) error {
			state := status.Collect(ctx, d)
			shown := struct {
				Problems []status.Problem `json:"problems"`
				status.Stream
			}{state.Problems, state.Stream}
			return verdict(report(a, shown, func(w io.Writer) {
				state.PrintProblems(w)
				state.PrintPositions(w)
				state.PrintPartitions(w)
			}), !state.Incomplete)
		}),
	})
}

func (a *app) historyCommand() *cobra.Command {
	return a.reporting(&cobra.Command{
		Use:     "history",
		Short:   "List each time that capture began anew, where, and why",
		Example: `  cachesync checkpoint history`,
		Args:    cobra.NoArgs,
		RunE: a.with(checkpointStores, func(ctx context.Context, d *deployment.Deployment, _ []string) error {
			history, err := status.ReadHistory(ctx, d)
			return errors.Join(report(a, history, history.Print), err)
		}),
	})
}

func (a *app) exportCommand() *cobra.Command {
	return a.reporting(&cobra.Command{
		Use:   "export [FILE]",
		Short: "Write the checkpoint as JSON, to a new file or to standard output",
		Example: `  cachesync checkpoint export before-upgrade.json
  cachesync checkpoint export | ssh standby cachesync checkpoint import --yes -`,
		Args: cobra.MaximumNArgs(1),
		RunE: a.with(checkpointStores, func(ctx context.Context, d *deployment.Deployment, args []string) (err error) {
			switch state := status.Collect(ctx, d); {
			case state.Capture == nil:
				state.PrintProblems(os.Stderr)
				return errors.New("no checkpoint was found to export")
			case len(args) > 0 && args[0] != "-":
				return writeNewFile(args[0], move.Export(state.Capture))
			default:
				_, err = os.Stdout.Write(move.Export(state.Capture))
				return err
			}
		}),
	})
}

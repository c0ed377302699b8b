package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cachesync/cachesync/cdc"
	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/move"
)

// moving runs a command that changes the checkpoint. The reason goes into the history.
func (a *app) moving(reason string, parse func(args []string) (move.Target, error)) func(*cobra.Command, []string) error {
	return a.with(checkpointStores, func(ctx context.Context, d *deployment.Deployment, args []string) error {
		target, err := parse(args)
		if err != nil {
			return err
		}
		plan, err := move.Prepare(ctx, d, target)
		if err != nil {
			return err
		}
		if err := a.confirm(plan.Preview); err != nil {
			return err
		}
		if err := plan.Make(ctx, d, reason); err != nil {
			return err
		}
		return report(a, plan, plan.Print)
	})
}

func (a *app) setCommand() *cobra.Command {
	var gtids, position, when string
	cmd := &cobra.Command{
		Use:   "set --gtid SET | --position FILE:POS | --time TIME",
		Short: "Have capture go on from a set of GTIDs, a position or a time",
		Example: `  cachesync checkpoint set --gtid 3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5000
  cachesync checkpoint set --position binlog.000042:157
  cachesync checkpoint set --time 2027-01-02T09:00:00+01:00 --yes`,
		Args: cobra.NoArgs,
		RunE: a.moving("the checkpoint was set by an operator", func([]string) (move.Target, error) {
			return parseTarget(gtids, position, when)
		}),
	}
	cmd.Flags().StringVar(&gtids, "gtid", "", "go on after this `SET` of GTIDs, as gtid_executed (MariaDB: gtid_binlog_pos) gives it")
	cmd.Flags().StringVar(&position, "position", "", "go on from this transaction boundary, as `FILE:POS`")
	cmd.Flags().StringVar(&when, "time", "", "go on from the first commit at or after this `TIME`, which is UTC unless it names a zone")
	cmd.MarkFlagsOneRequired("gtid", "position", "time")
	cmd.MarkFlagsMutuallyExclusive("gtid", "position", "time")
	return a.changing(cmd)
}

func parseTarget(gtids, position, when string) (move.Target, error) {
	switch {
	case gtids != "":
		return func(ctx context.Context, l *cdc.Locator) (checkpoint.Checkpoint, error) { return l.ByGTID(ctx, gtids) }, nil
	case position != "":
		at, err := checkpoint.ParsePosition(position)
		if err != nil {
			return nil, usageError{err}
		}
		return func(ctx context.Context, l *cdc.Locator) (checkpoint.Checkpoint, error) { return l.ByPosition(ctx, at) }, nil
	case when == "":
		return nil, usage("the value of --gtid, --position or --time is empty")
	}
	at, err := parseTime(when)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, l *cdc.Locator) (checkpoint.Checkpoint, error) { return l.ByTime(ctx, at) }, nil
}

// parseTime also takes what a preview, `date` and `git log` print. It takes no zone's name but UTC, since those are ambiguous.
func parseTime(text string) (time.Time, error) {
	joined := strings.Replace(strings.TrimSpace(text), " ", "T", 1)
	for _, layout := range []string{"15:04:05", "15:04"} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " UTC", " Z07:00", " Z0700"} {
			if at, err := time.Parse(time.DateOnly+"T"+layout+zone, joined); err == nil {
				return at, nil
			}
		}
	}
	return time.Time{}, usage("%q is not a time: write 2027-01-02T09:00:00+01:00, or \"2027-01-02 08:00:00\" for UTC", text)
}

func (a *app) resetCommand() *cobra.Command {
	return a.changing(&cobra.Command{
		Use:     "reset",
		Short:   "Have capture skip to the present",
		Example: `  cachesync checkpoint reset --yes && cachesync wait --timeout 10m`,
		Args:    cobra.NoArgs,
		RunE:    a.moving("the checkpoint was reset by an operator", func([]string) (move.Target, error) { return move.Now, nil }),
	})
}

func (a *app) importCommand() *cobra.Command {
	return a.changing(&cobra.Command{
		Use:     "import FILE",
		Short:   "Have capture go on from an exported checkpoint; - is standard input",
		Example: `  cachesync checkpoint import before-upgrade.json`,
		Args:    cobra.ExactArgs(1),
		RunE: a.moving("the checkpoint was imported by an operator", func(args []string) (target move.Target, err error) {
			file := os.Stdin
			if args[0] != "-" {
				if file, err = os.Open(args[0]); err != nil {
					return nil, err
				}
				defer file.Close()
			}
			if target, err = move.Import(file); err != nil {
				return nil, fmt.Errorf("%s: %w", file.Name(), err)
			}
			return target, nil
		}),
	})
}

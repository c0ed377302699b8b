package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cachesync/cachesync/buffer"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/admin"
	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/display"
)

func (a *app) parkedCommand() *cobra.Command {
	request := admin.Request{Verb: admin.Parked}
	cmd := &cobra.Command{
		Use:     "parked",
		Short:   "List the writes that MySQL refused, with its reasons",
		Long:    "List the writes that were acknowledged and could not be made, oldest first. With --json their values are shown too.",
		Example: `  cachesync buffer parked --json --limit 100000 > parked.json`,
		Args:    cobra.NoArgs,
		RunE: a.with(config.UseDataDir, func(ctx context.Context, d *deployment.Deployment, _ []string) error {
			if request.Limit <= 0 {
				return usage("--limit must be above 0")
			}
			reply, err := a.askBuffer(ctx, d, request)
			if err != nil {
				return err
			}
			return report(a, struct {
				Total  uint64          `json:"total"`
				Parked []buffer.Parked `json:"parked"`
			}{reply.Status.Parked, append([]buffer.Parked{}, reply.Parked...)}, func(w io.Writer) { printParked(w, reply) })
		}),
	}
	cmd.Flags().IntVar(&request.Limit, "limit", 1000, "how many to list")
	cmd.Flags().Uint64Var(&request.After, "after", 0, "list those after this `ID`")
	return a.reporting(cmd)
}

func printParked(w io.Writer, reply admin.Reply) {
	if reply.Status.Parked == 0 {
		fmt.Fprintln(w, "No write is parked.")
		return
	}
	rows := [][]string{{"ID", "ACCEPTED", "KEY", "WRITE", "REASON"}}
	for _, p := range reply.Parked {
		what := strings.TrimSpace(p.Kind + " " + strings.Join(slices.Sorted(maps.Keys(p.Columns)), ", "))
		rows = append(rows, []string{strconv.FormatUint(p.ID, 10), p.Accepted.UTC().Format(time.RFC3339), p.Key, what, p.Reason})
	}
	if display.Table(w, rows...); uint64(len(reply.Parked)) < reply.Status.Parked {
		fmt.Fprintf(w, "These are %d of %d: see --limit and --after.\n", len(reply.Parked), reply.Status.Parked)
	}
}

func (a *app) retryCommand() *cobra.Command {
	return a.reporting(a.resolveCommand(admin.Retry, "Make parked writes now; exit 1 if MySQL refuses one again", "Made"))
}

func (a *app) dropCommand() *cobra.Command {
	return a.changing(a.resolveCommand(admin.Drop, "Discard parked writes", "Dropped"))
}

func (a *app) resolveCommand(verb admin.Verb, short, done string) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:     string(verb) + " ID... | --all",
		Short:   short,
		Example: fmt.Sprintf("  cachesync buffer %s 17 18\n  cachesync buffer %[1]s --all", verb),
		RunE: a.with(config.UseDataDir, func(ctx context.Context, d *deployment.Deployment, args []string) error {
			if all == (len(args) > 0) {
				return usage("give either IDs from `cachesync buffer parked`, or --all")
			}
			request := admin.Request{Verb: verb}
			for _, arg := range args {
				id, err := strconv.ParseUint(arg, 10, 63)
				if err != nil || id == 0 {
					return usage("%q is not an ID from `cachesync buffer parked`", arg)
				}
				request.IDs = append(request.IDs, id)
			}
			slices.Sort(request.IDs) // the order in which they were written
			request.IDs = slices.Compact(request.IDs)
			if verb == admin.Drop && all {
				if err := a.confirm(func(w io.Writer) { fmt.Fprintln(w, "Every parked write will be lost.") }); err != nil {
					return err
				}
			}
			reply, err := a.askBuffer(ctx, d, request)
			if err != nil && reply.Done > 0 {
				return fmt.Errorf("after %s: %w", display.Count(reply.Done, "write"), err)
			} else if err != nil {
				return err
			}
			return verdict(report(a, struct {
				Done    int    `json:"done"`
				Refused int    `json:"refused"`
				Parked  uint64 `json:"parked"`
			}{reply.Done, reply.Refused, reply.Status.Parked}, func(w io.Writer) {
				fmt.Fprintf(w, "%s %s; %d still parked.\n", done, display.Count(reply.Done, "write"), reply.Status.Parked)
			}), reply.Refused == 0)
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "every parked write, oldest first")
	return cmd
}

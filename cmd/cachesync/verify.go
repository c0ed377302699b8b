package main

import (
	"context"
	"fmt"
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/display"
	"github.com/cachesync/cachesync/internal/status"
	"github.com/cachesync/cachesync/internal/sweep"
)

const shownDifferences = 20 // of each cache

func (a *app) verifyCommand() *cobra.Command {
	var options sweep.VerifyOptions
	cmd := &cobra.Command{
		Use:   "verify [CACHE]",
		Short: "Compare cached keys with MySQL",
		Long: `Compare every cached key with MySQL. While the daemon runs, writes cause no false alarm.
The exit code is 1 if a key differs and was not repaired, or a cache could not be compared. Opaque caches are skipped.`,
		Example: `  cachesync verify
  cachesync verify user --repair`,
		Args: cobra.MaximumNArgs(1),
		RunE: a.with(0, func(ctx context.Context, d *deployment.Deployment, args []string) (err error) {
			if options.Caches, err = namedCaches(d, args); err != nil {
				return err
			}
			if err := d.Ping(ctx); err != nil {
				return err
			}
			nodes, err := status.Nodes(ctx, d.Sink)
			if err != nil {
				return err
			}
			options.DaemonRunning = len(nodes) > 0
			found, err := sweep.Verify(ctx, d, options)
			if err != nil {
				return err
			}
			return verdict(report(a, found, func(w io.Writer) { printVerification(w, found) }), found.OK)
		}),
	}
	cmd.Flags().BoolVar(&options.Repair, "repair", false, "delete the keys that differ, and reload them in rewrite mode")
	return a.reporting(cmd)
}

func printVerification(w io.Writer, found *sweep.Verification) {
	switch {
	case !found.DaemonRunning:
		display.Advice(w, "WARNING", "the daemon is not running, so keys may differ by changes that it has yet to apply", "start it with `cachesync run`")
	case found.Stalled != "":
		display.Advice(w, "WARNING", "keys may differ by changes that the stream has yet to apply: "+found.Stalled, "see `cachesync status`")
	}
	var differences [][]string
	totals, unrepaired := [][]string{{"CACHE", "CHECKED", "DIFFERENT", "REPAIRED", ""}}, 0
	for _, v := range found.Caches {
		for _, d := range v.Differences[:min(len(v.Differences), shownDifferences)] {
			differences = append(differences, []string{string(d.Kind), d.Key})
		}
		if v.Different > shownDifferences {
			differences = append(differences, []string{"...", fmt.Sprintf("and %d more of cache %s", v.Different-shownDifferences, v.Cache)})
		}
		row := []string{v.Cache, strconv.Itoa(v.Checked), strconv.Itoa(v.Different), strconv.Itoa(v.Repaired), ""}
		if v.Skipped != "" {
			row = []string{v.Cache, "-", "-", "-", "skipped: " + v.Skipped}
		} else if v.Changing > 0 {
			row[4] = display.Count(v.Changing, "key") + " being written"
		}
		totals, unrepaired = append(totals, row), unrepaired+v.Different-v.Repaired
	}
	if display.Table(w, differences...); differences != nil {
		fmt.Fprintln(w)
	}
	if display.Table(w, totals...); unrepaired > 0 {
		fmt.Fprintln(w, "\n`cachesync get KEY` shows a difference, and `cachesync verify --repair` removes them all.")
	}
}

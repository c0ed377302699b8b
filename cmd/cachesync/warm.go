package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/await"
	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/display"
	"github.com/cachesync/cachesync/internal/fill"
	"github.com/cachesync/cachesync/internal/status"
	"github.com/cachesync/cachesync/internal/warm"
	"github.com/cachesync/cachesync/sink"
)

// catchUpFor is how long warm waits for a backlog or a resync, which would undo some of its work.
const catchUpFor = 15 * time.Second

func (a *app) warmCommand() *cobra.Command {
	options := warm.Options{Trigger: warm.Command}
	var force bool
	var replay string
	cmd := &cobra.Command{
		Use:   "warm CACHE",
		Short: "Fill a cache ahead of its readers",
		Long: `Load a cache's keys into Redis, and return when that is done. Keys that an earlier run loaded
lately are loaded only if they are missing, so a run that was interrupted goes on where it stopped.`,
		Example: `  cachesync warm user
  cachesync warm user --where "last_seen > NOW() - INTERVAL 7 DAY"
  cachesync warm user --replay monitor.log`,
		Args: cobra.ExactArgs(1),
	}
	cmd.RunE = a.with(config.UseKafka|config.UseWarm, func(ctx context.Context, d *deployment.Deployment, args []string) error {
		caches, err := namedCaches(d, args)
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("where") && strings.TrimSpace(options.Where) == "" {
			return usage("--where is empty: give a SQL condition, or leave it out")
		}
		if cmd.Flags().Changed("replay") {
			file, err := os.Open(replay)
			if err != nil {
				return usage("--replay: %w", err)
			}
			defer file.Close()
			options.Replay, options.Trigger = file, warm.Replayed
		}
		if force {
			options.Since, options.Restart = time.Now(), true
		}
		if err := options.Check(caches[0]); err != nil {
			return d.Fault(caches[0], err.Error())
		}
		return a.warm(ctx, d, caches[0], options)
	})
	cmd.Flags().StringVar(&options.Where, "where", "", "warm the rows that meet this `SQL` condition, in place of warm.where or warm.keys")
	cmd.Flags().BoolVar(&force, "force", false, "ignore what earlier runs marked, and load every key again")
	cmd.Flags().StringVar(&replay, "replay", "", "read the keys in `FILE`: one a line, or the output of redis-cli monitor")
	cmd.MarkFlagsMutuallyExclusive("where", "replay")
	return a.reporting(cmd)
}

func (a *app) warm(ctx context.Context, d *deployment.Deployment, cache *config.Cache, options warm.Options) error {
	host, _ := os.Hostname()
	name := fmt.Sprintf("%s-command-%d", host, os.Getpid())
	workers, err := prepareToWarm(ctx, d, cache)
	if err != nil {
		return err
	}
	progress := newProgress(os.Stderr, name)
	options.Shared, options.Progress = workers && d.Broker != nil, progress.show
	run, err := warm.New(d, name).Warm(ctx, cache, options)
	if progress.end(); run.ID == "" {
		return err
	}
	return errors.Join(err, report(a, run, func(w io.Writer) { printRun(w, run) }))
}

// prepareToWarm reports whether any daemon applies changes, and so takes tasks.
func prepareToWarm(ctx context.Context, d *deployment.Deployment, cache *config.Cache) (workers bool, err error) {
	if err := d.Ping(ctx); err != nil {
		return false, err
	}
	nodes, err := status.Nodes(ctx, d.Sink)
	if err != nil {
		return false, err
	}
	var behind error
	if workers = status.AnyHas(nodes, deployment.Apply); workers {
		bounded, cancel := context.WithTimeout(ctx, catchUpFor)
		defer cancel()
		behind = await.Caches(bounded, d.Source, d.Sink, []*config.Cache{cache})
	}
	switch err := fill.Captured(ctx, d.Source, d.Sink, &cache.Definition); {
	case !workers && (errors.Is(err, sink.ErrNoFence) || errors.Is(err, sink.ErrNotCaptured)):
		return false, fmt.Errorf("the daemon is not running, and has not captured cache %s as it is defined here, so nothing would invalidate "+
			"the keys that were loaded; start it with `cachesync run`, then warm", cache.Name)
	case err != nil:
		return false, err
	case !workers:
		display.Advice(os.Stderr, "WARNING", "the daemon is not running, so the keys that are loaded miss changes until it is", "start it with `cachesync run`")
	case behind != nil:
		display.Advice(os.Stderr, "WARNING", "the stream has not caught up, and may yet delete keys that are loaded: "+behind.Error(), "see `cachesync status`")
	}
	return workers, nil
}

func printRun(w io.Writer, run warm.Run) {
	if run.State != warm.Done && run.Keys == 0 {
		return
	}
	fmt.Fprintf(w, "Loaded %d of %s in %s, going through %.0f a second.\n", run.Loaded, display.Count(run.Keys, "key"), display.Duration(run.Updated.Sub(run.Started)), run.PerSecond())
	if rest := run.Keys - run.Loaded - run.Failed; rest > 0 {
		fmt.Fprintf(w, "Already there, or without a row: %d.\n", rest)
	}
	if run.Skipped > 0 {
		fmt.Fprintf(w, "Not keys of this cache, and skipped: %d.\n", run.Skipped)
	}
	if run.More {
		fmt.Fprintln(w, "warm.per_run is reached. The next run goes on from here.")
	}
}

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/display"
	"github.com/cachesync/cachesync/internal/filterbuild"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/status"
)

func (a *app) filterCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "filter",
		Short: "Inspect and rebuild the filters of existing keys",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return usage("say stats, check or rebuild") },
	}
	cmd.AddCommand(
		a.reporting(&cobra.Command{
			Use:   "stats CACHE",
			Short: "Show a filter's size, how full it is, and its error rate",
			Args:  cobra.ExactArgs(1),
			RunE:  a.withFilter(a.filterStats),
		}),
		a.reporting(&cobra.Command{
			Use:     "check CACHE [KEY...]",
			Short:   "Ask a filter about keys, or about every row of the table; exit 1 if it denies any",
			Example: "  cachesync filter check user\n  cachesync filter check user user:42",
			Args:    cobra.MinimumNArgs(1),
			RunE:    a.withFilter(a.filterCheck),
		}),
		a.reporting(&cobra.Command{
			Use:   "rebuild CACHE",
			Short: "Have the daemon build a filter anew, and return when it serves",
			Args:  cobra.ExactArgs(1),
			RunE:  a.withFilter(a.filterRebuild),
		}))
	return cmd
}

// withFilter runs a command whose first argument names a cache that has a filter.
func (a *app) withFilter(do func(context.Context, *deployment.Deployment, *config.Cache, []string) error) func(*cobra.Command, []string) error {
	return a.with(0, func(ctx context.Context, d *deployment.Deployment, args []string) error {
		caches, err := namedCaches(d, args)
		if err != nil {
			return err
		}
		if caches[0].Filter == nil {
			return usage("cache %s has no filter: give it `filter: bloom` in %s", caches[0].Name, d.Config.File)
		}
		return do(ctx, d, caches[0], args[1:])
	})
}

func (a *app) filterStats(ctx context.Context, d *deployment.Deployment, cache *config.Cache, _ []string) error {
	state, err := d.Sink.State(ctx)
	if err != nil {
		return err
	}
	filters, err := status.Filters(ctx, d.Sink, state, []*config.Cache{cache})
	if err != nil {
		return err
	}
	return report(a, filters[0], func(w io.Writer) {
		if trouble := daemonTrouble(ctx, d); trouble != nil {
			display.Advice(w, "PROBLEM", trouble.Error(), "")
		}
		status.PrintFilters(w, filters)
	})
}

func (a *app) filterCheck(ctx context.Context, d *deployment.Deployment, cache *config.Cache, keys []string) error {
	if len(keys) > 0 {
		return a.filterAsk(ctx, d, cache, keys)
	}
	found, err := filterbuild.Check(ctx, d.Source, d.Sink, cache)
	if err != nil {
		return errors.Join(err, daemonTrouble(ctx, d))
	}
	return verdict(report(a, found, func(w io.Writer) {
		fmt.Fprintf(w, "The filter denies %d of the table's %s.\n", found.Denied, display.Count(found.Keys, "key"))
		for _, key := range found.Examples {
			fmt.Fprintln(w, " ", display.Text(key))
		}
		if found.Denied > 0 {
			fmt.Fprintf(w, "Those rows were written without the binlog. Run `cachesync filter rebuild %s`.\n", cache.Name)
		}
	}), found.Denied == 0)
}

func (a *app) filterAsk(ctx context.Context, d *deployment.Deployment, cache *config.Cache, keys []string) error {
	binding, err := filterbuild.Bind(ctx, d.Source, cache.Definition)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(keys, func(key string) bool { return !binding.Keys.Owns(key) }); i >= 0 {
		return usage("%q is not a key of cache %s, whose keys look like %s", keys[i], cache.Name, cache.Key)
	}
	denied, err := filterbuild.Denied(ctx, d.Source, d.Sink, cache, keys)
	if err != nil {
		return errors.Join(err, daemonTrouble(ctx, d))
	}
	mayExist, rows := map[string]bool{}, [][]string{}
	for _, key := range keys {
		answer := "does not exist"
		if mayExist[key] = !slices.Contains(denied, key); mayExist[key] {
			answer = "may exist"
		}
		rows = append(rows, []string{key, answer})
	}
	return verdict(report(a, struct {
		MayExist map[string]bool `json:"may_exist"`
	}{mayExist}, func(w io.Writer) { display.Table(w, rows...) }), len(denied) == 0)
}

// troubleLasts is how long a rebuild waits while no daemon runs, or one says that it is failing.
const troubleLasts = 5 * time.Second

func (a *app) filterRebuild(ctx context.Context, d *deployment.Deployment, cache *config.Cache, _ []string) error {
	if _, err := filterbuild.Bind(ctx, d.Source, cache.Definition); err != nil {
		return err
	}
	request, err := d.Sink.RequestFilter(ctx, cache.Name)
	if err != nil {
		return err
	}
	lastWell := time.Now()
	err = pace.Until(ctx, 100*time.Millisecond, func() (bool, error) {
		state, err := d.Sink.State(ctx)
		if err != nil {
			return false, err
		}
		serving, _ := state.Filters(cache.Name)
		if serving != nil && serving.ID >= request {
			return true, nil
		}
		trouble := daemonTrouble(ctx, d)
		if trouble == nil && state.Whole {
			if captured := state.Term.Cache(cache.Name); captured == nil || captured.Filter == nil {
				trouble = fmt.Errorf("the daemon has no filter for %s: restart it with this file", cache.Name)
			}
		}
		if trouble == nil {
			lastWell = time.Now()
		} else if time.Since(lastWell) > troubleLasts {
			return false, errors.Join(errors.New("the filter is not rebuilt yet, but the request stands"), trouble)
		}
		return false, nil
	})
	if err != nil {
		return err
	}
	return a.filterStats(ctx, d, cache, nil)
}

package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/display"
	"github.com/cachesync/cachesync/internal/sweep"
)

func (a *app) evictCommand() *cobra.Command {
	return a.changing(&cobra.Command{
		Use:     "evict CACHE",
		Short:   "Empty a cache",
		Long:    `Delete every key that the cache's template can render, and its "no such row" markers. No other key is touched.`,
		Example: `  cachesync evict user --yes`,
		Args:    cobra.ExactArgs(1),
		RunE: a.with(0, func(ctx context.Context, d *deployment.Deployment, args []string) error {
			caches, err := namedCaches(d, args)
			if err != nil {
				return err
			}
			cache := caches[0]
			err = a.confirm(func(w io.Writer) {
				fmt.Fprintf(w, "Every key like %s will be deleted. Until it is filled again, its reads go to MySQL.\n", display.Text(cache.Key))
			})
			if err != nil {
				return err
			}
			evicted, err := sweep.Evict(ctx, d, cache)
			if err != nil {
				return err
			}
			return report(a, struct {
				Cache   string `json:"cache"`
				Evicted int64  `json:"evicted"`
			}{cache.Name, evicted}, func(w io.Writer) { fmt.Fprintf(w, "Evicted %s.\n", display.Count(evicted, "key")) })
		}),
	})
}

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/cachesync/cachesync/internal/await"
	"github.com/cachesync/cachesync/internal/deployment"
)

func (a *app) waitCommand() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:     "wait",
		Short:   "Return once everything committed so far is in Redis",
		Example: `  mysql shop < migration.sql && cachesync wait --timeout 5m`,
		Args:    cobra.NoArgs,
		RunE: a.with(0, func(ctx context.Context, d *deployment.Deployment, _ []string) error {
			if timeout <= 0 {
				return usage("--timeout must be above 0")
			}
			started := time.Now()
			timed, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			if err := await.Caches(timed, d.Source, d.Sink, d.Config.Caches); err != nil {
				return errors.Join(fmt.Errorf("gave up after %s: %w", time.Since(started).Round(time.Millisecond), err), daemonTrouble(ctx, d))
			}
			return report(a, struct {
				Seconds float64 `json:"waited_seconds"`
			}{time.Since(started).Seconds()}, func(io.Writer) {})
		}),
	}
	cmd.Flags().DurationVar(&timeout, "timeout", 30*time.Second, "how long to wait")
	return a.reporting(cmd)
}

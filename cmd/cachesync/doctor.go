package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/doctor"
)

func (a *app) doctorCommand() *cobra.Command {
	return a.reporting(&cobra.Command{
		Use:   "doctor",
		Short: "Check the servers and the caches, and say how to fix what is wrong",
		Long: `Check settings, grants and caches on every server, and print the statement that fixes each finding.
It changes nothing. The exit code is 1 if there is an error; warnings and notes leave it 0.`,
		Example: `  cachesync doctor
  cachesync doctor --json | jq -r '.findings[].fix // empty'`,
		Args: cobra.NoArgs,
		RunE: a.with(config.UseKafka, func(ctx context.Context, d *deployment.Deployment, _ []string) error {
			found := doctor.Examine(ctx, d)
			return verdict(report(a, found, found.Print), found.OK)
		}),
	})
}

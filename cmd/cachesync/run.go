package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/daemon"
	"github.com/cachesync/cachesync/internal/deployment"
)

func (a *app) runCommand() *cobra.Command {
	all := []string{daemon.Capture, daemon.Apply, daemon.Gateway}
	var roles []string
	run := func(ctx context.Context, d *deployment.Deployment, _ []string) error {
		if d.Broker == nil && slices.Contains(roles, daemon.Capture) != slices.Contains(roles, daemon.Apply) {
			return usage("without a kafka: section, one process must have both the capture and the apply role")
		}
		if d.Config.Gateway.Listen == "" {
			if roles = slices.DeleteFunc(roles, func(role string) bool { return role == daemon.Gateway }); len(roles) == 0 {
				return usage("the gateway role needs an address: set gateway.listen in %s", d.Config.File)
			}
		}
		return daemon.Run(ctx, d, daemon.Options{Roles: roles, Version: buildVersion(), Log: a.log})
	}
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the daemon",
		Long:  "Run the daemon. It outlasts the failure of any server, and drains on SIGTERM.",
		Example: `  cachesync run
  cachesync run --roles apply`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(roles) == 0 || slices.ContainsFunc(roles, func(role string) bool { return !slices.Contains(all, role) }) {
				return usage("--roles takes some of capture, apply and gateway")
			}
			sections := config.UseAll
			if !slices.Contains(roles, daemon.Gateway) {
				sections &^= config.UseGateway
			}
			return a.with(sections, run)(cmd, args)
		},
	}
	cmd.Flags().StringSliceVar(&roles, "roles", slices.Clone(all), "what this process does")
	return cmd
}

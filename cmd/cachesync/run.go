package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/daemon"
	"github.com/cachesync/cachesync/internal/deployment"
)

var allRoles = []deployment.Role{deployment.Capture, deployment.Apply, deployment.Gateway}

func (a *app) runCommand() *cobra.Command {
	var names []string
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the daemon",
		Long:  "Run the daemon. It outlasts the failure of any server, and drains on SIGTERM.",
		Example: `  cachesync run
  cachesync run --roles apply`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			var roles []deployment.Role
			for _, name := range names {
				roles = append(roles, deployment.Role(name))
			}
			if len(roles) == 0 || slices.ContainsFunc(roles, func(role deployment.Role) bool { return !slices.Contains(allRoles, role) }) {
				return usage("--roles takes some of capture, apply and gateway")
			}
			sections := config.UseAll
			if !slices.Contains(roles, deployment.Gateway) {
				sections &^= config.UseGateway
			}
			return a.with(sections, func(ctx context.Context, d *deployment.Deployment, _ []string) error {
				return a.run(ctx, d, roles)
			})(cmd, args)
		},
	}
	cmd.Flags().StringSliceVar(&names, "roles", []string{"capture", "apply", "gateway"}, "what this process does")
	return cmd
}

func (a *app) run(ctx context.Context, d *deployment.Deployment, roles []deployment.Role) error {
	if d.Broker == nil && slices.Contains(roles, deployment.Capture) != slices.Contains(roles, deployment.Apply) {
		return usage("without a kafka: section, one process must have both the capture and the apply role")
	}
	if d.Config.Gateway.Listen == "" {
		if roles = slices.DeleteFunc(roles, func(role deployment.Role) bool { return role == deployment.Gateway }); len(roles) == 0 {
			return usage("the gateway role needs an address: set gateway.listen in %s", d.Config.File)
		}
	}
	return daemon.Run(ctx, d, daemon.Options{Roles: roles, Version: buildVersion(), Log: a.log})
}

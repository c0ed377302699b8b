package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/status"
)

// app is what the commands share.
type app struct {
	configFile string
	json, yes  bool
	log        *slog.Logger
}

func (a *app) configPath() string {
	return cmp.Or(a.configFile, os.Getenv("CACHESYNC_CONFIG"), "cachesync.yaml")
}

// action is what a command does with its deployment.
type action func(ctx context.Context, d *deployment.Deployment, args []string) error

// with loads the configuration for a command that uses MySQL, Redis and these other sections.
func (a *app) with(sections config.Sections, do action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		cfg, err := config.Load(a.configPath(), sections|config.UseMySQL|config.UseRedis)
		if err != nil {
			return err
		}
		d, err := deployment.Open(cfg)
		if err != nil {
			return err
		}
		defer d.Close()
		return do(cmd.Context(), d, args)
	}
}

// namedCaches returns the cache that a command's argument names, or all if it has none.
func namedCaches(d *deployment.Deployment, args []string) ([]*config.Cache, error) {
	if len(args) == 0 {
		return d.Config.Caches, nil
	}
	var names []string
	for _, cache := range d.Config.Caches {
		if names = append(names, cache.Name); cache.Name == args[0] {
			return []*config.Cache{cache}, nil
		}
	}
	return nil, usage("%s has no cache named %q: it has %s", d.Config.File, args[0], strings.Join(names, ", "))
}

// untilInterrupted ends a command for which an interrupt is the usual way out.
func untilInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// daemonTrouble says what keeps the daemons from working, if Redis knows.
func daemonTrouble(ctx context.Context, d *deployment.Deployment) (trouble error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	nodes, err := status.Nodes(ctx, d.Sink)
	if err == nil && len(nodes) == 0 {
		return errors.New("the daemon is not running: start it with `cachesync run`")
	}
	for _, node := range nodes {
		for _, problem := range node.Problems {
			trouble = errors.Join(trouble, fmt.Errorf("%s, %s: %s", node.Name, problem.Job, problem.Error))
		}
	}
	return trouble
}

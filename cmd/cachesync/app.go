package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/display"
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

// reporting gives a command the --json flag.
func (a *app) reporting(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON")
	return cmd
}

// report prints a result: as one line of JSON if that was asked for, and else as text.
func report[T any](a *app, result T, text func(io.Writer)) error {
	if a.json {
		return printJSON(os.Stdout, result)
	}
	out := bufio.NewWriter(os.Stdout)
	text(out)
	return out.Flush()
}

func printJSON[T any](w io.Writer, value T) error {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := w.Write(display.JSON(line.Bytes()))
	return err
}

// verdict ends a command that has printed an answer.
func verdict(printing error, yes bool) error {
	if printing == nil && !yes {
		return errNo
	}
	return printing
}

// untilInterrupted ends a command for which an interrupt is the usual way out.
func untilInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

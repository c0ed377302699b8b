package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/display"
	"github.com/cachesync/cachesync/internal/status"
	"github.com/cachesync/cachesync/internal/sweep"
)

func (a *app) getCommand() *cobra.Command {
	return a.reporting(&cobra.Command{
		Use:     "get KEY",
		Short:   "Show a key's value in Redis beside its row in MySQL",
		Long:    "Show a key's value in Redis beside its row in MySQL. It writes nothing. The exit code is 1 if they differ.",
		Example: `  cachesync get user:42`,
		Args:    cobra.ExactArgs(1),
		RunE: a.with(0, func(ctx context.Context, d *deployment.Deployment, args []string) error {
			found, err := sweep.Look(ctx, d, args[0])
			if errors.Is(err, sweep.ErrNoCache) {
				var templates []string
				for _, cache := range d.Config.Caches {
					templates = append(templates, cache.Key)
				}
				return fmt.Errorf("%q: %w; those look like %s", args[0], err, strings.Join(templates, ", "))
			} else if err != nil {
				return err
			}
			return verdict(report(a, found, func(w io.Writer) { printLookup(w, found) }), found.Differs == "" && found.Problems == nil)
		}),
	})
}

func printLookup(w io.Writer, found *sweep.Lookup) {
	for _, problem := range found.Problems {
		display.Advice(w, "PROBLEM", problem, "")
	}
	if found.Differs != "" {
		display.Advice(w, "DIFFERS", string(found.Differs)+", unless a change is on its way", "`cachesync verify "+found.Cache+" --repair` tells which, and repairs it")
	}
	if found.Filter == "does not exist" && found.MySQL != nil && found.MySQL.Exists {
		display.Advice(w, "WARNING", "the filter denies a row that exists, unless its insert is on its way",
			"`cachesync filter check "+found.Cache+"` tells which, and `cachesync filter rebuild "+found.Cache+"` adds it")
	}
	rows := [][]string{{"Key", found.Key}, {"Cache", found.Cache}}
	if held := found.Redis; held != nil {
		rows = append(rows, []string{"Redis", describeHeld(held)})
		if held.TTL > 0 {
			rows = append(rows, []string{"TTL", new(status.Seconds(held.TTL)).String()})
		} else if held.Type != "none" {
			rows = append(rows, []string{"TTL", "never expires"})
		}
	}
	if found.Filter != "" {
		rows = append(rows, []string{"Filter", found.Filter})
	}
	if row := found.MySQL; row != nil && row.Exists {
		rows = append(rows, []string{"MySQL", string(row.Row)})
	} else if row != nil {
		rows = append(rows, []string{"MySQL", "(no such row)"})
	}
	display.Table(w, rows...)
}

func describeHeld(held *sweep.Held) string {
	switch {
	case held.Value != nil:
		return *held.Value
	case held.Items != nil && held.Type == "hash":
		var fields []string
		for pair := range slices.Chunk(held.Items, 2) {
			fields = append(fields, fmt.Sprintf("%s=%q", pair[0], pair[1]))
		}
		return strings.Join(fields, " ")
	case held.Items != nil:
		var line strings.Builder
		_ = printJSON(&line, held.Items) // as MySQL's side is; strings always encode
		return strings.TrimSpace(line.String())
	case held.Type != "none":
		return "(a " + held.Type + ")"
	case held.NoRow:
		return `(remembered as "no such row")`
	}
	return "(not cached)"
}

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/cachesync/cachesync/buffer"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/admin"
	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/display"
	"github.com/cachesync/cachesync/internal/status"
	"github.com/cachesync/cachesync/internal/write"
)

var errNoStore = errors.New("there is no write buffer in this data_dir: run this where a gateway has taken writes, with its configuration")

func (a *app) bufferCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "buffer",
		Short: "Look after the write-behind buffer",
		Long:  "Look after the write-behind buffer in this machine's data_dir: through the daemon or, when that is stopped, on the store itself.",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usage("say what to do: status, flush, parked, retry, drop or adopt")
		},
	}
	cmd.AddCommand(a.bufferStatusCommand(), a.flushCommand(), a.parkedCommand(), a.retryCommand(), a.dropCommand(), a.adoptCommand())
	return cmd
}

// askBuffer asks the daemon, or with none running opens the store.
func (a *app) askBuffer(ctx context.Context, d *deployment.Deployment, request admin.Request) (admin.Reply, error) {
	reply, err := admin.Ask(ctx, d.Config.DataDir, request)
	if !errors.Is(err, admin.ErrNoDaemon) {
		return reply, err
	}
	if _, err := os.Stat(buffer.Dir(d.Config)); errors.Is(err, os.ErrNotExist) && request.Verb != admin.Adopt {
		return reply, errNoStore
	}
	b, err := buffer.Open(buffer.Options{Config: d.Config, Source: d.Source, Sink: d.Sink, Log: a.log})
	if err != nil {
		return reply, err
	}
	defer b.Close()
	a.log.Info("the daemon is not running, so the store is used directly")
	if err := b.Look(ctx); err != nil {
		a.log.Warn("MySQL may have some of the writes that count as pending", "error", err)
	}
	return admin.Do(ctx, b, request)
}

func (a *app) reportBuffer(state write.Status) error {
	return report(a, state, func(w io.Writer) { display.Table(w, status.BufferHeadings(), status.BufferCells(&state)) })
}

func (a *app) bufferStatusCommand() *cobra.Command {
	return a.reporting(&cobra.Command{
		Use:   "status",
		Short: "Show how many writes are pending and parked",
		Args:  cobra.NoArgs,
		RunE: a.with(config.UseDataDir, func(ctx context.Context, d *deployment.Deployment, _ []string) error {
			reply, err := a.askBuffer(ctx, d, admin.Request{Verb: admin.Status})
			if err != nil {
				return err
			}
			return a.reportBuffer(reply.Status)
		}),
	})
}

func (a *app) flushCommand() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:     "flush",
		Short:   "Return once every acknowledged write is in MySQL or parked",
		Example: `  cachesync buffer flush && mysqldump shop`,
		Args:    cobra.NoArgs,
		RunE: a.with(config.UseDataDir, func(ctx context.Context, d *deployment.Deployment, _ []string) error {
			if timeout <= 0 {
				return usage("--timeout must be above 0")
			}
			reply, err := a.askBuffer(ctx, d, admin.Request{Verb: admin.Flush, Timeout: timeout})
			if err == nil && !reply.Status.Owner || errors.Is(err, errNoStore) { // the owner is elsewhere, if there is one
				router := write.NewRouter(d.Config, d.Source, d.Sink)
				defer router.Close()
				limited, cancel := context.WithTimeout(ctx, timeout)
				defer cancel()
				err = router.Flush(limited)
			}
			if err != nil {
				return err
			}
			return report(a, reply.Status, func(w io.Writer) {
				if parked := int64(reply.Status.Parked); parked > 0 {
					fmt.Fprintf(w, "Flushed, with %s: see `cachesync buffer parked`.\n", display.Count(parked, "parked write"))
				}
			})
		}),
	}
	cmd.Flags().DurationVar(&timeout, "timeout", write.FlushWithin, "how long to wait")
	return a.reporting(cmd)
}

func (a *app) adoptCommand() *cobra.Command {
	return a.changing(&cobra.Command{
		Use:   "adopt",
		Short: "Take the buffer from an owner that is gone for good",
		Long: "Make this machine's daemon the owner of the write buffer, or with it stopped, free the buffer for the first gateway to take.\n" +
			"Writes that the old owner had not flushed stay on its disk. If it ever starts again, it parks them.",
		Args: cobra.NoArgs,
		RunE: a.with(config.UseDataDir, func(ctx context.Context, d *deployment.Deployment, _ []string) error {
			if err := a.confirm(func(w io.Writer) {
				fmt.Fprintln(w, "The present owner will be shut out. Writes that it has not flushed will be missing from MySQL, and parked on its disk.")
			}); err != nil {
				return err
			}
			reply, err := a.askBuffer(ctx, d, admin.Request{Verb: admin.Adopt})
			if err != nil {
				return err
			}
			return a.reportBuffer(reply.Status)
		}),
	})
}

// Command cachesync keeps Redis true to MySQL.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/display"
)

// version is set by the linker in release builds.
var version string

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

func main() {
	keepHeapFloor()
	logging.Disable() // go-redis logs what it also returns as errors
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(execute(ctx))
}

func execute(ctx context.Context) (exitCode int) {
	a := &app{log: slog.New(slog.NewTextHandler(os.Stderr, nil))}
	parsed := false
	root := &cobra.Command{
		Use:           "cachesync",
		Short:         "Keep Redis true to MySQL",
		Version:       buildVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
			parsed = err == nil
			return err
		},
	}
	root.PersistentFlags().StringVar(&a.configFile, "config", "", "the configuration `FILE` (default $CACHESYNC_CONFIG, else cachesync.yaml)")
	root.AddCommand(
		a.initCommand(),
		a.runCommand(),
		a.statusCommand(),
		a.doctorCommand(),
		a.getCommand(),
		a.tailCommand(),
		a.verifyCommand(),
		a.evictCommand(),
		a.warmCommand(),
		a.checkpointCommand(),
		a.filterCommand(),
		a.waitCommand(),
		a.bufferCommand(),
	)

	cmd, err := root.ExecuteContextC(ctx)
	_, badConfig := errors.AsType[*config.Error](err)
	_, badUsage := errors.AsType[usageError](err)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errNo):
		return 1
	case badUsage || !parsed:
		fmt.Fprintf(os.Stderr, "cachesync: %v\nSee `%s --help`.\n", err, cmd.CommandPath())
		return 2
	}
	fmt.Fprintln(os.Stderr, "cachesync:", display.Lines(err.Error(), ""))
	if badConfig {
		return 2
	}
	return 1
}

// errNo is the answer of a command that has already printed what it found.
var errNo = errors.New("no")

// usageError says that a command was called wrongly.
type usageError struct{ error }

func usage(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

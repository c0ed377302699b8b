package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// changing gives a command that asks before it acts the --yes and --json flags.
func (a *app) changing(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVarP(&a.yes, "yes", "y", false, "do not ask")
	return a.reporting(cmd)
}

// confirm shows what is about to happen, and returns nil if the operator agrees.
func (a *app) confirm(preview func(io.Writer)) error {
	if a.json {
		preview(os.Stderr)
	} else {
		preview(os.Stdout)
	}
	if a.yes {
		return nil
	}
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return usage("nothing was changed, as there is no terminal to ask on: add --yes to go ahead")
	}
	signal.Reset(os.Interrupt, syscall.SIGTERM) // no context can end a read of the terminal
	fmt.Fprint(os.Stderr, "Go ahead? [y/N] ")
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is a no
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}

package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/cachesync/cachesync/internal/display"
)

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

func writeNewFile(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

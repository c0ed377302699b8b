package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/scaffold"
	"github.com/cachesync/cachesync/schema"
)

func (a *app) initCommand() *cobra.Command {
	var dsn string
	cmd := &cobra.Command{
		Use:   "init --dsn DSN [TABLE...]",
		Short: "Write a configuration from the live schema",
		Long: `Write a configuration with a cache for each table that has a unique key: the tables named, or all in the
DSN's database. Columns whose names look like secrets are excluded. The password is left out of the file, which
takes it from $` + scaffold.PasswordVariable + `. An existing file is never overwritten.`,
		Example: `  cachesync init --dsn "app:$MYSQL_PASSWORD@tcp(127.0.0.1:3306)/shop"
  cachesync init --dsn mysql://root@127.0.0.1/shop users 'order*' billing.plans`,
		RunE: func(cmd *cobra.Command, tables []string) error {
			driver, err := config.ParseDSN(dsn)
			if err != nil {
				return usage("--dsn: %w", err)
			}
			if len(tables) == 0 {
				tables = []string{"*"}
			}
			patterns := make([]schema.TablePattern, len(tables))
			for i, table := range tables {
				if patterns[i], err = config.ParseTable(table, driver.DBName); err != nil {
					return usage("table %s: %w", table, err)
				}
			}
			path := a.configPath()
			if _, err := os.Lstat(path); err == nil {
				return fmt.Errorf("%s already exists; move it away, or name another file with --config", path)
			}
			draft, err := scaffold.Survey(cmd.Context(), driver, patterns)
			if err != nil {
				return err
			}
			if err := writeNewFile(path, draft.YAML()); err != nil {
				return err
			}
			result := initResult{File: path, Tables: draft.Tables}
			if driver.Passwd != "" {
				result.PasswordVariable = scaffold.PasswordVariable
			}
			return report(a, result, result.print)
		},
	}
	cmd.Flags().StringVar(&dsn, "dsn", "", "MySQL's `DSN`: user:password@tcp(host:3306)/database, or a mysql:// URL")
	_ = cmd.MarkFlagRequired("dsn") // the flag exists
	return a.reporting(cmd)
}

type initResult struct {
	File             string           `json:"file"`
	PasswordVariable string           `json:"password_variable,omitempty"`
	Tables           []scaffold.Table `json:"tables"`
}

func (r initResult) print(w io.Writer) {
	fmt.Fprintf(w, "Wrote %s:\n", r.File)
	for _, table := range r.Tables {
		switch {
		case table.Skipped != "":
			fmt.Fprintf(w, "  skipped %s: %s\n", table.Name, table.Skipped)
		case table.Excluded != nil:
			fmt.Fprintf(w, "  %s, without %s\n", table.Key, strings.Join(table.Excluded, ", "))
		default:
			fmt.Fprintf(w, "  %s\n", table.Key)
		}
	}
	if r.PasswordVariable != "" {
		fmt.Fprintf(w, "The password is not in the file: set %s in the environment.\n", r.PasswordVariable)
	}
	fmt.Fprintln(w, "Next, check the file's redis.url, and run `cachesync doctor`.")
}

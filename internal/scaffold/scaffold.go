// Package scaffold drafts a configuration from a live schema.
package scaffold

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
)

// PasswordVariable is where a draft takes MySQL's password from.
const PasswordVariable = "MYSQL_PASSWORD" //nolint:gosec // a variable's name

// Draft is a configuration in the making.
type Draft struct {
	Tables []Table
	driver *mysql.Config
}

// Table is what became of one table.
type Table struct {
	Name     schema.TableName `json:"table"`
	Cache    string           `json:"cache,omitempty"`
	Key      string           `json:"key,omitempty"`
	Excluded []string         `json:"excluded,omitempty"`
	Skipped  string           `json:"skipped,omitempty"` // why it has no cache
}

// Survey drafts a cache for each table that the patterns match and that has a usable key.
func Survey(ctx context.Context, driver *mysql.Config, patterns []schema.TablePattern) (*Draft, error) {
	src, err := source.Open(config.MySQL{Driver: driver, MaxLoads: 1, MaxLoadsPerSecond: 2000, LoadWait: time.Minute})
	if err != nil {
		return nil, err
	}
	defer src.Close()
	draft := &Draft{driver: driver}
	seen := map[schema.TableName]bool{}
	taken := map[string]bool{config.DefaultName: true} // that prefix is the bookkeeping's
	for _, pattern := range patterns {
		names, err := src.Tables(ctx, pattern)
		if err != nil {
			return nil, err
		}
		if len(names) == 0 {
			return nil, fmt.Errorf("no table matches %s; check the name, and that the user may SELECT from it", pattern)
		}
		for _, name := range names {
			if seen[name] {
				continue
			}
			table, err := draft.survey(ctx, src, Table{Name: name, Cache: freeName(name.Name, taken)})
			if err != nil {
				return nil, err
			}
			seen[name], taken[table.Cache] = true, true
			draft.Tables = append(draft.Tables, table)
		}
	}
	if !slices.ContainsFunc(draft.Tables, func(t Table) bool { return t.Skipped == "" }) {
		return nil, fmt.Errorf("no table can be cached; %s is skipped, since %s", draft.Tables[0].Name, draft.Tables[0].Skipped)
	}
	return draft, nil
}

// survey tries each unique key. The judges are the ones that the daemon uses,
// given the very text that will be written, so what passes here runs there.
func (d *Draft) survey(ctx context.Context, src *source.Source, t Table) (Table, error) {
	skip := func(reason string) (Table, error) { return Table{Name: t.Name, Skipped: reason}, nil }
	if strings.Contains(t.Name.String(), "*") {
		return skip("a * in its name would match other tables")
	}
	live, err := src.Describe(ctx, t.Name)
	if source.IsUnusable(err) {
		return skip(err.Error())
	} else if err != nil {
		return t, err
	}
	for _, column := range live.Columns {
		if looksSecret(column.Name) {
			t.Excluded = append(t.Excluded, column.Name)
		}
	}
	reason := "it has no primary or unique key"
	for _, key := range candidateKeys(live) {
		if t.Key, err = template(t.Cache, live, key); err != nil {
			reason = err.Error()
			continue
		}
		alone := Draft{Tables: []Table{t}, driver: d.driver}
		parsed, err := config.Parse(alone.YAML(), 0)
		if fault, ok := errors.AsType[*config.Error](err); ok {
			reason = fault.Message
			continue
		}
		if _, err = src.Bind(ctx, parsed.Caches[0].Definition); !source.IsUnusable(err) {
			return t, err
		}
		reason = err.Error()
	}
	return skip(reason)
}

// candidateKeys puts the primary key first, and last those under which a row with a NULL has no key.
func candidateKeys(table *schema.Table) [][]int {
	rank := func(key []int) int {
		switch {
		case slices.Equal(key, table.Primary):
			return 0
		case slices.ContainsFunc(key, func(i int) bool { return table.Columns[i].Nullable }):
			return 2
		}
		return 1
	}
	return slices.SortedStableFunc(slices.Values(table.Unique), func(a, b []int) int { return rank(a) - rank(b) })
}

func template(prefix string, table *schema.Table, key []int) (string, error) {
	parts := []string{prefix}
	for _, i := range key {
		name := table.Columns[i].Name
		if looksSecret(name) {
			return "", fmt.Errorf("its key column %q looks like a secret, and would show in the names of keys", name)
		}
		if strings.ContainsAny(name, "{}|") {
			return "", fmt.Errorf("a key template cannot name its key column %q", name)
		}
		parts = append(parts, "{"+name+"}")
	}
	return strings.Join(parts, ":"), nil
}

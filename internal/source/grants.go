package source

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/schema"
)

// Account returns the account that the server matched, quoted for a GRANT.
func (s *Source) Account(ctx context.Context) (string, error) {
	var account string
	if err := s.control.QueryRowContext(ctx, "SELECT CURRENT_USER()").Scan(&account); err != nil {
		return "", err
	}
	at := strings.LastIndexByte(account, '@')
	return schema.Quote(account[:max(at, 0)]) + "@" + schema.Quote(account[at+1:]), nil
}

func grantSelect(db, account string) string {
	return "GRANT SELECT ON " + schema.Quote(strings.ReplaceAll(db, "*", "%")) + ".* TO " + account + ";"
}

// checkReadable tries the grant on the tables of a pattern, present or not. For a
// glob it tries a name that matches: the server checks the grant before it looks
// for the table.
func (s *Source) checkReadable(ctx context.Context, pattern schema.TablePattern) error {
	instance := strings.NewReplacer("*", "0")
	switch err := s.trySelect(ctx, schema.TableName{DB: instance.Replace(pattern.DB), Name: instance.Replace(pattern.Name)}); {
	case isDenied(err):
		return s.denied(ctx, pattern.DB, pattern.String())
	case IsMissing(err), serverCode(err) == codeInvalidView:
		return nil
	default:
		return err
	}
}

// checkSelect gives one finding for each database. It is not fatal, as the other caches can flow.
func (in *inspection) checkSelect(ctx context.Context) error {
	reported := map[string]bool{}
	for _, pattern := range in.watched {
		if reported[pattern.DB] {
			continue
		}
		err := in.source.checkReadable(ctx, pattern)
		if denial, ok := errors.AsType[*UnusableError](err); ok {
			reported[pattern.DB] = true
			in.warn(denial.Problem, denial.Fix)
		} else if err != nil {
			return err
		}
	}
	return nil
}

var grantsReplication = regexp.MustCompile(`^GRANT (ALL PRIVILEGES|(.*, )?REPLICATION SLAVE(, .*)?) ON \*\.\* TO `)

// checkReplication tries a statement that needs the same grant as reading the binlog.
// MariaDB has none, but its SHOW GRANTS includes the active role's.
func (in *inspection) checkReplication(ctx context.Context) error {
	statement := in.server.wording("SHOW SLAVE HOSTS", "SHOW REPLICAS")
	if in.server.MariaDB {
		statement = "SHOW GRANTS"
	}
	rows, err := texts(ctx, in.source.control, statement)
	if err != nil && !isDenied(err) {
		return err
	}
	if err != nil || in.server.MariaDB && !slices.ContainsFunc(rows, func(row []string) bool { return grantsReplication.MatchString(row[0]) }) {
		in.fatal(in.account+" may not read the binlog", "GRANT REPLICATION SLAVE ON *.* TO "+in.account+";")
	}
	return nil
}

func (in *inspection) checkHeartbeat(ctx context.Context) error {
	if in.server.GTIDs {
		return nil
	}
	table := Heartbeat.SQL()
	denied, err := in.anyDenied(ctx, "CREATE TABLE IF NOT EXISTS "+table+" (id INT)", "SELECT 1 FROM "+table,
		"INSERT INTO "+table+" VALUES ()", "UPDATE "+table+" SET id = NULL")
	if denied {
		in.fatal("without MySQL's GTIDs cachesync writes a heartbeat row to "+Heartbeat.String()+", which "+in.account+" may not do",
			"GRANT CREATE, SELECT, INSERT, UPDATE ON "+schema.Quote(Heartbeat.DB)+".* TO "+in.account+";")
	}
	return err
}

// anyDenied prepares statements and does not run them, which tries the grants and writes nothing.
func (in *inspection) anyDenied(ctx context.Context, statements ...string) (bool, error) {
	for _, text := range statements {
		statement, err := in.source.control.PrepareContext(ctx, text)
		switch {
		case err == nil:
			_ = statement.Close() // nothing was run, so nothing can be lost
		case isDenied(err):
			return true, nil
		case serverCode(err) == 0: // any other answer came after the grant was checked
			return false, err
		}
	}
	return false, nil
}

// InspectWriting checks the grants that caches with `write:` need. It changes nothing.
func (s *Source) InspectWriting(ctx context.Context, caches []*config.Cache) (findings []Finding, err error) {
	caches = slices.DeleteFunc(slices.Clone(caches), func(cache *config.Cache) bool { return cache.Write == "" })
	if len(caches) == 0 {
		return nil, nil
	}
	in := inspection{source: s}
	if in.account, err = s.Account(ctx); err != nil {
		return nil, err
	}
	books := Buffers.SQL()
	denied, err := in.anyDenied(ctx, "CREATE TABLE IF NOT EXISTS "+books+" (id INT)", "SELECT 1 FROM "+books,
		"INSERT INTO "+books+" VALUES ()", "UPDATE "+books+" SET sequence = 0", "DELETE FROM "+books)
	if denied {
		in.fatal("writing keeps its books in database "+Buffers.DB+", which "+in.account+" may not change",
			"GRANT CREATE, SELECT, INSERT, UPDATE, DELETE ON "+schema.Quote(Buffers.DB)+".* TO "+in.account+";")
	}
	for i := 0; i < len(caches) && err == nil; i++ {
		err = in.checkWritable(ctx, caches[i])
	}
	return in.findings, err
}

func (in *inspection) checkWritable(ctx context.Context, cache *config.Cache) error {
	template, err := cache.Template()
	if err != nil {
		return err
	}
	table := schema.TableName{DB: cache.Table.DB, Name: cache.Table.Name}.SQL()
	statements, grants := []string{"INSERT INTO " + table + " VALUES ()"}, "INSERT, UPDATE"
	for _, field := range template.Fields() {
		statements = append(statements, "UPDATE "+table+" SET "+schema.Quote(field)+" = NULL")
	}
	if cache.Deletes {
		statements, grants = append(statements, "DELETE FROM "+table), grants+", DELETE"
	}
	denied, err := in.anyDenied(ctx, statements...)
	if denied {
		in.fatal("cache "+cache.Name+" takes writes, and "+in.account+" may not make them", "GRANT "+grants+" ON "+table+" TO "+in.account+";")
	}
	return err
}

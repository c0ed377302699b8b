package source

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/schema"
)

// Heartbeat is the table that capture writes to when the server lacks MySQL's GTIDs.
var Heartbeat = schema.TableName{DB: "cachesync", Name: "heartbeat"}

const (
	shortRetention   = 24 * time.Hour
	advisedRetention = 7 * 24 * time.Hour
)

// Finding is a setting or a grant that is not as capture needs it.
type Finding struct {
	Problem string
	Fix     string // a statement for an administrator, where one is enough
	Fatal   bool   // capture cannot keep its promises until it is fixed
}

// Inspect checks the settings and grants that capturing these caches needs. It changes nothing.
func (s *Source) Inspect(ctx context.Context, caches []config.Definition) ([]Finding, error) {
	logInAgain(s.control)
	in := inspection{source: s}
	for i := range caches {
		in.watched = append(in.watched, caches[i].Tables()...)
	}
	for _, step := range []func(context.Context) error{
		in.begin, in.checkReplica, in.checkStatus, in.checkReplication, in.checkHeartbeat, in.checkSelect,
	} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return in.findings, nil
}

type inspection struct {
	source   *Source
	watched  []schema.TablePattern
	server   Server
	account  string
	settings settings
	findings []Finding
}

func (in *inspection) fatal(problem, fix string) {
	in.findings = append(in.findings, Finding{Problem: problem, Fix: fix, Fatal: true})
}

func (in *inspection) warn(problem, fix string) {
	in.findings = append(in.findings, Finding{Problem: problem, Fix: fix})
}

// set returns the statement that changes a setting for good, or as nearly as the server can.
func (in *inspection) set(name, value string) string {
	if in.server.MariaDB {
		return fmt.Sprintf("SET GLOBAL %s = %s; -- and put %[1]s = %[3]s under [mysqld] in the option file", name, value, strings.Trim(value, "'"))
	}
	return fmt.Sprintf("SET PERSIST %s = %s;", name, value)
}

func restartWith(change string) string {
	return change + " under [mysqld] in the option file, and restart the server"
}

func (in *inspection) begin(ctx context.Context) (err error) {
	if in.server, err = in.source.Server(ctx); err != nil {
		return err
	}
	if in.account, err = in.source.Account(ctx); err != nil {
		return err
	}
	if in.settings, err = in.source.settings(ctx); err != nil {
		return err
	}
	in.checkBinlog()
	in.checkBarrier()
	return nil
}

func (in *inspection) checkBinlog() {
	if in.settings["log_bin"] != "ON" {
		in.fatal("log_bin is off, so there is no binlog to read", restartWith("put log_bin = binlog, and no skip_log_bin,"))
	}
	if format := in.settings["binlog_format"]; format != "ROW" {
		in.fatal("binlog_format is "+format+", so changes are not logged row by row (sessions keep the format that they began with)",
			in.set("binlog_format", "'ROW'"))
	}
	switch metadata := in.settings["binlog_row_metadata"]; metadata {
	case "FULL":
	case "":
		in.fatal("version "+in.server.Version+" cannot log the names of columns", "upgrade to MySQL 8.0 or MariaDB 10.5, or later")
	default:
		in.fatal("binlog_row_metadata is "+metadata+", so row events do not name their columns", in.set("binlog_row_metadata", "'FULL'"))
	}
	if image := in.settings["binlog_row_image"]; image != "FULL" {
		in.warn("binlog_row_image is "+image+", so rows arrive incomplete: they cannot be rewritten, and one without its key columns resyncs its cache",
			in.set("binlog_row_image", "'FULL'"))
	}
	if kept := in.settings.retention(); kept > 0 && kept < shortRetention {
		in.warn(fmt.Sprintf("binlogs are kept for only %s, and a longer stop resyncs every cache", kept), in.keepLonger())
	}
}

func (in *inspection) keepLonger() string {
	if _, ok := in.settings["binlog_expire_logs_seconds"]; !ok {
		return in.set("expire_logs_days", fmt.Sprint(advisedRetention.Hours()/24))
	}
	return in.set("binlog_expire_logs_seconds", strconv.Itoa(int(advisedRetention.Seconds())))
}

// checkBarrier checks what the heartbeat needs in order to show that a commit is visible.
func (in *inspection) checkBarrier() {
	if in.server.GTIDs {
		return
	}
	if in.settings["binlog_order_commits"] == "OFF" {
		in.fatal("binlog_order_commits is off and so are GTIDs, so nothing shows when a commit has become visible", in.set("binlog_order_commits", "ON"))
	}
	if in.settings["read_only"] != "OFF" {
		fix := "point mysql.dsn at the primary"
		if !in.server.MariaDB {
			fix += ", or turn gtid_mode on for it and its replicas"
		}
		in.fatal("the server is read-only, and without MySQL's GTIDs cachesync must write a heartbeat row", fix)
	}
}

func (in *inspection) checkReplica(ctx context.Context) error {
	if in.settings["log_slave_updates"] == "ON" || in.settings["log_replica_updates"] == "ON" {
		return nil
	}
	statement := in.server.wording("SHOW SLAVE STATUS", "SHOW REPLICA STATUS")
	if in.server.MariaDB { // where that needs one more grant
		statement = "SHOW GLOBAL STATUS WHERE Variable_name = 'Slaves_running' AND Value > 0"
	}
	rows, err := texts(ctx, in.source.control, statement)
	if err != nil && !isDenied(err) { // checkStatus reports that grant
		return err
	}
	if len(rows) > 0 {
		name := in.server.wording("log_slave_updates", "log_replica_updates")
		in.fatal("the server is a replica with "+name+" off, so replicated changes are not in its binlog", restartWith("put "+name+" = ON"))
	}
	return nil
}

// checkStatus tries the grant for reading the position, and checks the filters that come with it.
func (in *inspection) checkStatus(ctx context.Context) error {
	status, err := texts(ctx, in.source.control, in.server.showStatus())
	if isDenied(err) {
		in.fatal(in.account+" may not read the binlog's position", "GRANT REPLICATION CLIENT ON *.* TO "+in.account+";")
		return nil
	}
	if err != nil || len(status) == 0 || status[0][2] == "" && status[0][3] == "" {
		return err
	}
	in.warn("the binlog is filtered by database, which hides DDL from a session whose default database is filtered out",
		restartWith("remove binlog_do_db and binlog_ignore_db"))
	return in.checkFilters(ctx, status[0][2], status[0][3])
}

// checkFilters takes lists with commas. The server disregards ignored when only is not empty.
func (in *inspection) checkFilters(ctx context.Context, only, ignored string) error {
	needed, err := in.neededDatabases(ctx)
	if err != nil {
		return err
	}
	for _, db := range needed {
		isIn := func(list string) bool {
			return slices.ContainsFunc(strings.Split(list, ","), func(listed string) bool {
				return schema.TablePattern{DB: db}.MatchDB(listed, in.server.FoldCase)
			})
		}
		switch {
		case only != "" && !isIn(only):
			in.fatal("binlog_do_db keeps database "+db+" out of the binlog", restartWith("add binlog_do_db = "+db))
		case only == "" && isIn(ignored):
			in.fatal("binlog_ignore_db keeps database "+db+" out of the binlog", restartWith("remove binlog_ignore_db = "+db))
		}
	}
	return nil
}

func (in *inspection) neededDatabases(ctx context.Context) ([]string, error) {
	var needed []string
	if !in.server.GTIDs {
		needed = append(needed, Heartbeat.DB)
	}
	for _, pattern := range in.watched {
		if !strings.Contains(pattern.DB, "*") {
			needed = append(needed, pattern.DB)
			continue
		}
		tables, err := in.source.Tables(ctx, pattern)
		if err != nil {
			return nil, err
		}
		for _, table := range tables {
			needed = append(needed, table.DB)
		}
	}
	slices.Sort(needed)
	return slices.Compact(needed), nil
}

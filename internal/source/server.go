package source

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cachesync/cachesync/checkpoint"
)

// MariaDB skips the comments for MySQL 5.7 and later, and MySQL skips MariaDB's.
const (
	serverID    = `/*!50700 @@server_uuid */ /*M! CONCAT('mariadb-', @@server_id) */`
	serverState = `SELECT ` + serverID + `, VERSION(), @@lower_case_table_names <> 0, UTC_TIMESTAMP(6),
		/*!50700 @@global.gtid_mode = 'ON', @@global.gtid_executed */ /*M! FALSE, @@global.gtid_binlog_pos */`
)

// ServerIDQuery selects a Server's ID.
const ServerIDQuery = "SELECT " + serverID

// Server says which server a DSN leads to.
type Server struct {
	ID       string // server_uuid, or "mariadb-<server_id>"
	Version  string
	MariaDB  bool
	GTIDs    bool // gtid_mode is ON; never so on MariaDB, whose GTIDs are of another kind
	FoldCase bool // table names are compared without regard to case
}

// wording picks the form of a statement that the server knows. MySQL 8.4 removed the older ones.
func (s Server) wording(older, newer string) string {
	var major, minor int
	_, _ = fmt.Sscanf(s.Version, "%d.%d", &major, &minor) // a version that cannot be read counts as old
	if s.MariaDB || major < 8 || major == 8 && minor < 2 {
		return older
	}
	return newer
}

func (s Server) showStatus() string { return s.wording("SHOW MASTER STATUS", "SHOW BINARY LOG STATUS") }

// Sample is where the source stood at one time.
type Sample struct {
	Server   Server
	Time     time.Time           // on MySQL's clock
	Position checkpoint.Position // all that was committed by Time lies before it
	GTID     string              // never ahead of Position; MariaDB's own kind there, and empty on MySQL without GTIDs
}

// Server asks a connection that is at most two seconds old.
func (s *Source) Server(ctx context.Context) (Server, error) {
	sample, err := readState(ctx, s.samples)
	return sample.Server, err
}

// Clock is Sample without the position, which takes a privilege that readers need not have.
func (s *Source) Clock(ctx context.Context) (Sample, error) { return readState(ctx, s.samples) }

// Sample reads MySQL's clock and then its position, on one connection that is at
// most two seconds old, so that a DSN that names another server now is noticed.
func (s *Source) Sample(ctx context.Context) (Sample, error) {
	conn, err := s.samples.Conn(ctx)
	if err != nil {
		return Sample{}, err
	}
	defer conn.Close()
	sample, err := readState(ctx, conn)
	if err != nil {
		return Sample{}, err
	}
	status, err := texts(ctx, conn, sample.Server.showStatus())
	if isDenied(err) {
		return Sample{}, fmt.Errorf("read the binlog position: grant REPLICATION CLIENT to the user in mysql.dsn: %w", err)
	} else if err != nil {
		return Sample{}, fmt.Errorf("read the binlog position: %w", err)
	}
	if len(status) == 0 {
		return Sample{}, errors.New("read the binlog position: log_bin is off; `cachesync doctor` says how to turn it on")
	}
	sample.Position.File = status[0][0]
	sample.Position.Offset, err = strconv.ParseUint(status[0][1], 10, 64)
	return sample, err
}

// readState returns a Sample without its Position.
func readState(ctx context.Context, db querier) (Sample, error) {
	var sample Sample
	server := &sample.Server
	err := eachRow(ctx, db, serverState, nil, func(rows *sql.Rows) error {
		var clock string
		err := rows.Scan(&server.ID, &server.Version, &server.FoldCase, &clock, &server.GTIDs, &sample.GTID)
		if err == nil {
			sample.Time, err = time.Parse(time.DateTime, clock)
		}
		return err
	})
	server.MariaDB = strings.HasPrefix(server.ID, "mariadb-")
	sample.GTID = strings.ReplaceAll(sample.GTID, "\n", "")
	if !server.GTIDs && !server.MariaDB {
		sample.GTID = ""
	}
	return sample, err
}

// Log is one binlog file.
type Log struct {
	Name string
	Size uint64
}

// Logs lists the binlog files that the server still has, oldest first.
func (s *Source) Logs(ctx context.Context) ([]Log, error) {
	rows, err := texts(ctx, s.samples, "SHOW BINARY LOGS")
	if err != nil {
		return nil, fmt.Errorf("list the binlogs: %w", err)
	}
	logs := make([]Log, len(rows))
	for i, row := range rows {
		logs[i].Name = row[0]
		if logs[i].Size, err = strconv.ParseUint(row[1], 10, 64); err != nil {
			return nil, fmt.Errorf("list the binlogs: %w", err)
		}
	}
	return logs, nil
}

package testserver

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/go-sql-driver/mysql"
)

// MySQL is a MySQL or MariaDB server. Its user root has no password.
type MySQL struct {
	*Server
	MariaDB bool
	Version string    // such as 8.4.2
	Root    *Database // a pool with no default database

	databases atomic.Int64
}

// Durable holds the flags that give a server MySQL's own durability. Without them it survives being killed,
// but never syncs.
var Durable = []string{"--innodb-flush-log-at-trx-commit=1", "--sync-binlog=1", "--innodb-flush-method=fsync"}

// NoGTIDs holds the flags that turn MySQL's GTIDs off. MariaDB ignores them.
var NoGTIDs = []string{"--loose-gtid-mode=OFF", "--loose-enforce-gtid-consistency=OFF"}

var sharedMySQL = Shared(func(t T) *MySQL { return StartMySQL(t) })

// SharedMySQL is this test binary's one server, started on first use. The package's TestMain must call Main.
func SharedMySQL(t T) *MySQL {
	t.Helper()
	return sharedMySQL(t)
}

// StartMySQL starts a private server, set up for capture: ROW format, FULL metadata and, on MySQL, GTIDs.
// Flags in args override those.
func StartMySQL(t T, args ...string) *MySQL {
	t.Helper()
	d := findDistribution(t)
	m := &MySQL{Server: newServer(t), MariaDB: d.mariaDB, Version: d.version}
	data := filepath.Join(m.Dir, "data")
	Must(t, os.CopyFS(data, os.DirFS(d.template(t))))
	m.command = slices.Concat([]string{d.path}, d.flags(data), []string{
		"--bind-address=" + loopback, "--port=" + Port(m.Addr), "--server-id=" + Port(m.Addr),
		"--socket=" + filepath.Join(m.Dir, "mysql.sock"), "--tmpdir=" + m.Dir, "--secure-file-priv=",
		"--log-bin=binlog", "--relay-log=relay", "--binlog-format=ROW", "--binlog-row-metadata=FULL", "--binlog-expire-logs-seconds=2592000",
		"--character-set-server=utf8mb4", "--max-connections=1000", "--max-allowed-packet=64M",
		"--innodb-flush-log-at-trx-commit=2", "--sync-binlog=0",
	}, d.serving(), args)
	m.Root = m.Open(t, "")
	m.ping = m.Root.PingContext
	m.Start(t)
	return m
}

// Database is a pool of root's connections to one database. The pool accepts several statements in one call.
type Database struct {
	*sql.DB
	Name   string
	DSN    string // without multiStatements
	Server *MySQL
}

// NewDatabase creates an empty database. It is never dropped, as others may be reading this server's binlog.
func (m *MySQL) NewDatabase(t T) *Database {
	t.Helper()
	return m.CreateDatabase(t, fmt.Sprintf("db%s_%d", Port(m.Addr), m.databases.Add(1)))
}

// CreateDatabase is NewDatabase with a chosen name.
func (m *MySQL) CreateDatabase(t T, name string) *Database {
	t.Helper()
	m.Root.Run(t, "CREATE DATABASE `"+name+"`")
	return m.Open(t, name)
}

// Open connects to a database that exists, such as one that was replicated to this server.
func (m *MySQL) Open(t T, name string) *Database {
	t.Helper()
	dsn := fmt.Sprintf("root@tcp(%s)/%s", m.Addr, name)
	cfg, err := mysql.ParseDSN(dsn)
	Must(t, err)
	cfg.MultiStatements, cfg.Logger = true, &mysql.NopLogger{}
	connector, err := mysql.NewConnector(cfg)
	Must(t, err)
	db := sql.OpenDB(connector)
	db.SetMaxIdleConns(16)
	t.Cleanup(func() { _ = db.Close() })
	return &Database{DB: db, Name: name, DSN: dsn, Server: m}
}

// Run executes a statement, or several if there are no arguments, and fails the test on an error.
func (d *Database) Run(t T, statement string, args ...any) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 10*Patience)
	defer cancel()
	if _, err := d.ExecContext(ctx, statement, args...); err != nil {
		t.Fatalf("%.300s: %v", statement, err)
	}
}

// Text returns the one value that a query selects.
func (d *Database) Text(t T, query string, args ...any) string {
	t.Helper()
	var text string
	if err := d.QueryRow(query, args...).Scan(&text); err != nil {
		t.Fatalf("%.300s: %v", query, err)
	}
	return text
}

// Session returns a pool of one connection, for session variables, open transactions and XA.
func (d *Database) Session(t T) *Database {
	t.Helper()
	session := d.Server.Open(t, d.Name)
	session.SetMaxOpenConns(1)
	return session
}

package source

import (
	"context"
	"database/sql/driver"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	connectTimeout = 10 * time.Second // for the dial, the handshake and the session's settings together
	ioTimeout      = time.Minute      // for callers without a deadline; longer than the session's lock_wait_timeout

	// statementsPerConnection keeps a process to a small share of max_prepared_stmt_count,
	// however many caches it serves.
	statementsPerConnection = 32
)

// The session's settings. The server's sql_mode could pad CHAR, read an empty
// string as NULL, or refuse to look up a date that a laxer session has stored.
const (
	controlMode = "STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION"
	loadMode    = "ALLOW_INVALID_DATES"

	setSession = `SET NAMES utf8mb4, time_zone = '+00:00', autocommit = 1, lock_wait_timeout = 30,
		sql_select_limit = 18446744073709551615, sql_mode = '%s'
		/*!80030 , show_gipk_in_create_table_and_information_schema = ON */`
	setIsolation = "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"

	// Loads run users' queries, which may call functions that write. And GROUP_CONCAT cuts its
	// result short in silence, so it may only do so at a length that is refused anyway.
	setReadOnly    = "SET SESSION TRANSACTION READ ONLY"
	setGroupConcat = "SET group_concat_max_len = %d"
)

// driverSettings keeps what a DSN says about reaching the server and logging in.
// A DSN is often copied from an application, and its other options must not change results.
func driverSettings(dsn *mysql.Config) (*mysql.Config, error) {
	c := dsn.Clone()
	c.Params, c.Loc, c.Logger = nil, time.UTC, &mysql.NopLogger{}
	c.Timeout, c.ReadTimeout, c.WriteTimeout = connectTimeout, ioTimeout, ioTimeout
	c.MaxAllowedPacket = mysql.NewConfig().MaxAllowedPacket
	c.CheckConnLiveness, c.InterpolateParams = true, true
	c.AllowAllFiles, c.ClientFoundRows, c.ColumnsWithAlias = false, false, false
	c.MultiStatements, c.ParseTime, c.RejectReadOnly = false, false, false
	return c, c.Apply(mysql.Charset("utf8mb4", ""), mysql.TinyInt1IsBool(false))
}

// connector makes the connections of one pool.
type connector struct {
	driver.Connector
	settings  *mysql.Config
	newest    *newest
	forLoads  bool
	forWrites bool
}

// Connect implements driver.Connector.
func (c *connector) Connect(ctx context.Context) (driver.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	raw, err := c.Connector.Connect(ctx)
	// Once the DSN's database is dropped, its caches must still be emptied.
	homeless := serverCode(err) == codeUnknownDatabase
	if homeless {
		settings := c.settings.Clone()
		settings.DBName = ""
		without, _ := mysql.NewConnector(settings) // they were valid with it
		raw, err = without.Connect(ctx)
	}
	if err != nil {
		return nil, c.explain(err)
	}
	conn := &connection{driverConn: raw.(driverConn), made: time.Now(), homeless: homeless, newest: c.newest}
	mode, more := controlMode, []string{setIsolation}
	if c.forLoads {
		mode, more = loadMode, append(more, setReadOnly, fmt.Sprintf(setGroupConcat, 2*maxResultBytes))
	} else if c.forWrites {
		mode, more = writeMode, append(more, setWrites)
	}
	if err := conn.begin(ctx, append(more, fmt.Sprintf(setSession, mode))); err != nil {
		_ = raw.Close()
		return nil, c.explain(err)
	}
	if !c.forLoads {
		return conn, nil
	}
	statements, _ := simplelru.NewLRU(statementsPerConnection, func(_ string, s driver.Stmt) { _ = s.Close() }) // the size is valid
	return &loadConnection{connection: conn, statements: statements}, nil
}

func (c *connector) explain(err error) error {
	problem := fmt.Sprintf("cannot connect to MySQL at %s", c.settings.Addr)
	switch serverCode(err) {
	case codeAccessDenied, codeAccessDeniedNoPassword:
		problem += fmt.Sprintf(": wrong password for user %q, or no such user from this host: correct mysql.dsn", c.settings.User)
	case codeDatabaseDenied:
		problem += fmt.Sprintf(": database %q does not exist, or user %q has no grant on it: correct mysql.dsn, or grant SELECT",
			c.settings.DBName, c.settings.User)
	}
	return &connectError{problem: problem, cause: err}
}

// driverConn is what the driver's connections offer to database/sql.
type driverConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.NamedValueChecker
	driver.Pinger
	driver.SessionResetter
	driver.Validator
}

// newest says which pooled connections may be used again.
type newest struct {
	server atomic.Pointer[string]    // the ID of the server that the last new connection reached
	since  atomic.Pointer[time.Time] // when Reconnect was last called
}

// connection knows its server. After a failover the old one may still answer, with
// rows that no change in the stream would ever invalidate.
type connection struct {
	driverConn
	server   string
	made     time.Time
	homeless bool // it has no default database, which may be back by its next use
	newest   *newest
}

// begin sets the session up, and learns the server's ID.
func (c *connection) begin(ctx context.Context, statements []string) error {
	for _, statement := range statements {
		if _, err := c.ExecContext(ctx, statement, nil); err != nil {
			return err
		}
	}
	rows, err := c.QueryContext(ctx, ServerIDQuery, nil)
	if err != nil {
		return err
	}
	defer rows.Close()
	row := make([]driver.Value, 1)
	if err := rows.Next(row); err != nil {
		return err
	}
	id := fmt.Sprintf("%s", row[0])
	c.server = id
	c.newest.server.Store(&id)
	return nil
}

// ResetSession implements driver.SessionResetter. The pool calls it before each reuse.
func (c *connection) ResetSession(ctx context.Context) error {
	if since := c.newest.since.Load(); c.homeless || c.server != *c.newest.server.Load() || since != nil && c.made.Before(*since) {
		return driver.ErrBadConn
	}
	return c.driverConn.ResetSession(ctx)
}

// loadConnection runs every query as a prepared statement, and keeps the latest for next time.
type loadConnection struct {
	*connection
	statements *simplelru.LRU[string, driver.Stmt]
}

// QueryContext implements driver.QueryerContext.
func (c *loadConnection) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	statement, ok := c.statements.Get(query)
	if !ok {
		var err error
		if statement, err = c.PrepareContext(ctx, query); serverCode(err) == codeTooManyStatements {
			c.statements.Purge()
			statement, err = c.PrepareContext(ctx, query)
		}
		if err != nil {
			return nil, err
		}
		c.statements.Add(query, statement)
	}
	rows, err := statement.(driver.StmtQueryContext).QueryContext(ctx, args)
	if err != nil {
		c.statements.Remove(query)
	}
	return rows, err
}

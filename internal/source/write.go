package source

import (
	"database/sql"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/cachesync/cachesync/schema"
)

// The tables that writing keeps its books in.
var (
	Owners   = schema.TableName{DB: Heartbeat.DB, Name: "owners"}
	Buffers  = schema.TableName{DB: Heartbeat.DB, Name: "buffers"}
	Receipts = schema.TableName{DB: Heartbeat.DB, Name: "receipts"}
	Once     = schema.TableName{DB: Heartbeat.DB, Name: "once"}
)

const (
	maxWriteConnections = 32
	writeLifetime       = 10 * time.Second // shorter than the session's wait_timeout; and a new session sees new grants

	// Without NO_AUTO_VALUE_ON_ZERO, the key that names row 0 would insert another.
	writeMode = controlMode + ",NO_AUTO_VALUE_ON_ZERO"
	setWrites = "SET wait_timeout = 20, innodb_lock_wait_timeout = 10, foreign_key_checks = 1, unique_checks = 1, sql_safe_updates = 0"
)

func (s *Source) openWrites(settings *mysql.Config) error {
	settings = settings.Clone()
	settings.ClientFoundRows = true
	driver, err := mysql.NewConnector(settings)
	s.writes = sql.OpenDB(&connector{Connector: driver, settings: settings, newest: &s.newest, forWrites: true})
	s.writes.SetMaxOpenConns(maxWriteConnections)
	s.writes.SetMaxIdleConns(maxWriteConnections)
	s.writes.SetConnMaxLifetime(writeLifetime)
	return err
}

// Writes returns the pool for changing rows. On its connections an UPDATE counts the rows
// that it matched, and a transaction whose client has gone silent soon gives up its locks.
func (s *Source) Writes() *sql.DB { return s.writes }

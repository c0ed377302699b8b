package source

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/cachesync/cachesync/config"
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

// Query runs a prepared statement under the load limit.
func (s *Source) Query(ctx context.Context, query string, args []any, each func(*sql.Rows) error) error {
	return s.load(ctx, query, args, each)
}

// EachRow runs a query as a prepared statement of a transaction.
func EachRow(ctx context.Context, tx *sql.Tx, query string, args []any, each func(*sql.Rows) error) error {
	statement, err := tx.PrepareContext(ctx, query)
	if err != nil {
		return err
	}
	defer statement.Close()
	return eachRow(ctx, prepared{statement}, query, args, each)
}

type prepared struct{ statement *sql.Stmt }

func (p prepared) QueryContext(ctx context.Context, _ string, args ...any) (*sql.Rows, error) {
	return p.statement.QueryContext(ctx, args...)
}

// IsMissing reports whether a statement named a table that is not there.
func IsMissing(err error) bool { return isMissing(err) }

// passingCodes are the errors that speak of the server or the transaction, not of a row.
var passingCodes = []uint16{
	3, 1015, 1016, 1021, 1026, 1030, 1114, // files, the storage engine, a full disk
	1037, 1038, 1040, 1041, 1135, 1203, 1206, 1226, 1461, 1637, // memory and other resources
	1036, 1209, 1290, 1792, 1836, 1874, // read-only
	1053, 1152, 1158, 1159, 1160, 1161, 1317, 1927, 1969, 3024, 3169, 4031, // shutdown, KILL, timeouts
	1205, 1213, 1223, 1305, 1412, 1614, 1615, 1020, // locks, and tables that changed meanwhile
	1180, 1181, 1197, 1598, 1047, 3098, 3100, 3101, // commit, the binlog, and group replication
	1820, 3032, // an expired password, offline mode
}

// IsRefusal reports whether MySQL answered that it will not make a change, so that trying
// again is of no use. A missing grant is no refusal: it holds up every write alike.
func IsRefusal(err error) bool {
	code := serverCode(err)
	return code != 0 && !isDenied(err) && !slices.Contains(passingCodes, code)
}

// IsRace reports whether a statement met a deadlock or a duplicate, as when two transactions insert one row.
func IsRace(err error) bool { return serverCode(err) == 1213 || serverCode(err) == 1062 }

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

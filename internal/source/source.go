// Package source holds the queries on MySQL: what the server is and where its
// binlog stands, what a table looks like, and the rows behind keys.
package source

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/cachesync/cachesync/config"
)

const (
	maxControlConnections = 16
	maxSampleConnections  = 4

	pooledLifetime = 5 * time.Minute
	sampleLifetime = 2 * time.Second
)

// Source is one process's way to MySQL. It is safe for concurrent use.
type Source struct {
	control *sql.DB
	samples *sql.DB // its connections are young, so they go where the DSN leads now
	fresh   *sql.DB // keeps no connection
	loads   *sql.DB // used only through Query
	writes  *sql.DB
	limit   *limit
	spare   *limit // the part of it that Sparing loads may take

	newest newest

	queries, rows, busy atomic.Uint64
}

// Open returns a Source that connects when it is first used.
func Open(cfg config.MySQL) (*Source, error) {
	settings, err := driverSettings(cfg.Driver)
	if err != nil {
		return nil, fmt.Errorf("mysql.dsn: %w", err)
	}
	driver, err := mysql.NewConnector(settings)
	if err != nil {
		return nil, fmt.Errorf("mysql.dsn: %w", err)
	}
	s := &Source{limit: newLimit(cfg), spare: newLimit(spareShare(cfg))}
	pool := func(forLoads bool, size int, lifetime time.Duration) *sql.DB {
		db := sql.OpenDB(&connector{Connector: driver, settings: settings, newest: &s.newest, forLoads: forLoads})
		db.SetMaxOpenConns(size)
		db.SetMaxIdleConns(size)
		db.SetConnMaxLifetime(lifetime)
		return db
	}
	s.control = pool(false, maxControlConnections, pooledLifetime)
	s.samples = pool(false, maxSampleConnections, sampleLifetime)
	s.loads = pool(true, cfg.MaxLoads, pooledLifetime)
	s.fresh = pool(false, maxControlConnections, pooledLifetime)
	s.fresh.SetMaxIdleConns(0)
	return s, s.openWrites(settings)
}

// Close closes the connections.
func (s *Source) Close() error {
	return errors.Join(s.control.Close(), s.samples.Close(), s.fresh.Close(), s.loads.Close(), s.writes.Close())
}

// Reconnect gives up the pooled connections. When one has gone silent, as behind a
// failed proxy, so have the others, and each would cost its next user a timeout.
func (s *Source) Reconnect() {
	now := time.Now()
	s.newest.since.Store(&now)
}

// DB returns the pool for small control queries. It is not under the load limit.
// The driver puts arguments into a statement's text, so only an explicit Prepare
// prepares one.
func (s *Source) DB() *sql.DB { return s.control }

// logInAgain closes a pool's idle connections. A session does not see a later grant
// on all databases, or on its default one.
func logInAgain(pool *sql.DB) {
	pool.SetMaxIdleConns(0)
	pool.SetMaxIdleConns(pool.Stats().MaxOpenConnections)
}

// Stats counts a Source's loads since it was opened.
type Stats struct {
	Queries uint64 // sent to MySQL
	Rows    uint64 // that those returned
	Busy    uint64 // queries refused with ErrBusy
}

// Stats returns the counters.
func (s *Source) Stats() Stats {
	return Stats{Queries: s.queries.Load(), Rows: s.rows.Load(), Busy: s.busy.Load()}
}

// Turn waits for a turn under the load limit, which lasts until release is called, once.
func (s *Source) Turn(ctx context.Context) (release func(), err error) {
	release = s.limit.release
	if ctx.Value(sparing{}) != nil {
		if err := s.spare.acquire(ctx); err != nil {
			return nil, err
		}
		defer func() {
			if err != nil {
				s.spare.release()
			}
		}()
		release = func() { s.limit.release(); s.spare.release() }
	}
	if err := s.limit.acquire(ctx); err != nil {
		if errors.Is(err, ErrBusy) {
			s.busy.Add(1)
		}
		return nil, err
	}
	return release, nil
}

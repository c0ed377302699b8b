package cdc

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	driver "github.com/go-sql-driver/mysql"

	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/source"
)

// heartbeatGap keeps heartbeats to 200 a second.
const heartbeatGap = 5 * time.Millisecond

// barrier waits until transactions that are in the binlog can be seen by other connections.
//
// MySQL sends a transaction to binlog clients before it commits it, and under
// semi-synchronous replication for any length of time. Without the barrier:
//
//  1. The stream deletes the key.
//  2. A reader misses, reads the old row and fills the key with it.
//  3. The transaction becomes visible, and the key is stale for good.
type barrier struct {
	db       *sql.DB
	name     string // of the deployment, which has its own heartbeat row
	readOnly bool

	mu       sync.Mutex // held for a heartbeat, so that at most one is in flight
	lastBeat time.Time
}

// pass waits for the transactions that the chunks' changes came from.
func (b *barrier) pass(ctx context.Context, chunks []chunk) error {
	var gtids []string
	for _, c := range chunks {
		if c.anonymous {
			return b.heartbeat(ctx)
		}
		if c.gtids != "" && len(c.changes) > 0 {
			gtids = append(gtids, c.gtids)
		}
	}
	// A chunk has no GTIDs of its own if it goes on with a transaction that an earlier one waited for.
	for waiting := len(gtids) > 0; waiting; {
		// The set is the server's own text, and is inlined to save the round trips of preparing.
		query := "SELECT WAIT_FOR_EXECUTED_GTID_SET('" + mysql.Escape(strings.Join(gtids, ",")) + "', 1)"
		if err := b.ask(ctx, query, &waiting); err != nil {
			return err
		}
	}
	return nil
}

func (b *barrier) ask(ctx context.Context, query string, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if err := b.db.QueryRowContext(ctx, query).Scan(answer); err != nil {
		return fmt.Errorf("wait until MySQL shows a commit: %w", err)
	}
	return nil
}

// passAll waits for everything that is in the binlog now.
func (b *barrier) passAll(ctx context.Context, server source.Server) error {
	if server.MariaDB || !server.GTIDs {
		return b.heartbeat(ctx)
	}
	// A transaction owns its GTID from when it is logged until it is committed. A replica's
	// may be rolled back instead, so wait for the owning to end rather than for the GTID.
	waitingFor, err := b.owned(ctx)
	if err != nil || len(waitingFor) == 0 {
		return err
	}
	return pace.Until(ctx, 100*time.Millisecond, func() (bool, error) {
		owned, err := b.owned(ctx)
		return !slices.ContainsFunc(waitingFor, func(entry string) bool { return slices.Contains(owned, entry) }), err
	})
}

// owned returns the number#thread entries of gtid_owned, which looks like "uuid:7#12:8#15,uuid:tag:3#9".
func (b *barrier) owned(ctx context.Context) ([]string, error) {
	var owned string
	err := b.ask(ctx, "SELECT @@global.gtid_owned", &owned)
	entries := strings.FieldsFunc(owned, func(r rune) bool { return r == ':' || r == ',' || r <= ' ' })
	return slices.DeleteFunc(entries, func(entry string) bool { return !strings.Contains(entry, "#") }), err
}

// heartbeat commits a change to a row. Commits become visible in binlog order, so
// when it returns, everything logged before it is visible.
func (b *barrier) heartbeat(ctx context.Context) error {
	if b.readOnly {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := pace.Sleep(ctx, heartbeatGap-time.Since(b.lastBeat)); err != nil {
		return err
	}
	b.lastBeat = time.Now()
	beat := fmt.Sprintf("INSERT INTO %s (name, beats) VALUES (X'%x', 1) ON DUPLICATE KEY UPDATE beats = beats + 1", source.Heartbeat, b.name)
	_, err := b.db.ExecContext(ctx, beat)
	if refusal, ok := errors.AsType[*driver.MySQLError](err); ok && (refusal.Number == mysql.ER_NO_SUCH_TABLE || refusal.Number == mysql.ER_BAD_DB_ERROR) {
		for _, statement := range []string{
			"CREATE DATABASE IF NOT EXISTS " + source.Heartbeat.DB,
			"CREATE TABLE IF NOT EXISTS " + source.Heartbeat.String() + " (name VARBINARY(255) PRIMARY KEY, beats BIGINT UNSIGNED NOT NULL) ENGINE = InnoDB",
			beat,
		} {
			if _, err = b.db.ExecContext(ctx, statement); err != nil {
				break
			}
		}
	}
	if err != nil {
		return fmt.Errorf("write to %s, which shows when commits are visible on a server without GTIDs: %w", source.Heartbeat, err)
	}
	return nil
}

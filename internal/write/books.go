package write

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
)

const (
	nameColumn   = "name VARBINARY(255) NOT NULL"
	bufferColumn = "buffer VARBINARY(32) NOT NULL"
)

var books = []string{
	"CREATE DATABASE IF NOT EXISTS " + schema.Quote(source.Buffers.DB),
	createTable(source.Once, nameColumn+", receipt BINARY(16) NOT NULL, answer BIGINT NOT NULL, expires DATETIME, PRIMARY KEY (name, receipt), KEY (expires)"),
	createTable(source.Receipts, nameColumn+", sequence BIGINT UNSIGNED NOT NULL, "+bufferColumn+", receipts MEDIUMBLOB NOT NULL, PRIMARY KEY (name, sequence, buffer)"),
	createTable(source.Buffers, nameColumn+", "+bufferColumn+", sequence BIGINT UNSIGNED NOT NULL, PRIMARY KEY (name, buffer)"),
	createTable(source.Owners, nameColumn+" PRIMARY KEY, epoch BIGINT UNSIGNED NOT NULL DEFAULT 0, "+bufferColumn+" DEFAULT '', "+
		"run VARBINARY(32) NOT NULL DEFAULT '', address VARBINARY(300) NOT NULL DEFAULT ''"),
}

func createTable(name schema.TableName, columns string) string {
	return "CREATE TABLE IF NOT EXISTS " + name.SQL() + " (" + columns + ") ENGINE=InnoDB"
}

// Transact commits what do does, and makes the bookkeeping tables if it finds one missing.
// An error is ErrUnavailable if do failed for a passing cause. If COMMIT failed, it may have been made.
func Transact(ctx context.Context, src *source.Source, do func(*sql.Tx) error) error {
	err := transact(ctx, src, do)
	if !source.IsMissing(err) {
		return err
	}
	for _, statement := range books {
		if _, err := src.Writes().ExecContext(ctx, statement); err != nil {
			return Unavailable(fmt.Errorf("make the tables of database %s (`cachesync doctor` prints the grant): %w", source.Buffers.DB, err))
		}
	}
	return transact(ctx, src, do)
}

func transact(ctx context.Context, src *source.Source, do func(*sql.Tx) error) error {
	tx, err := src.Writes().BeginTx(ctx, nil)
	if err != nil {
		return Unavailable(err)
	}
	defer func() { _ = tx.Rollback() }() // if that fails, the connection is closed, which does the same
	if err := do(tx); err != nil {
		return Unavailable(err)
	}
	if err := tx.Commit(); err != nil {
		return fmt.Errorf("MySQL may or may not have committed: %w", err)
	}
	return nil
}

// Once calls do unless a transaction has done so under the same receipt, and returns what do
// answered. The receipt is kept for life at least, or until Forget if that is 0.
func Once(ctx context.Context, tx *sql.Tx, name string, receipt Receipt, life time.Duration, do func() (int64, error)) (answer int64, err error) {
	const where = " WHERE name = ? AND receipt = ?"
	once := source.Once.SQL()
	// This waits for a transaction that is making the same write.
	result, err := tx.ExecContext(ctx, "INSERT IGNORE INTO "+once+" VALUES (?, ?, 0, UTC_TIMESTAMP() + INTERVAL NULLIF(?, 0) SECOND)",
		name, receipt[:], int64(life.Seconds()))
	if err != nil {
		return 0, err
	}
	if inserted, _ := result.RowsAffected(); inserted == 0 {
		err = tx.QueryRowContext(ctx, "SELECT answer FROM "+once+where, name, receipt[:]).Scan(&answer)
		return answer, err
	}
	if answer, err = do(); err == nil && answer != 0 {
		_, err = tx.ExecContext(ctx, "UPDATE "+once+" SET answer = ?"+where, answer, name, receipt[:])
	}
	return answer, err
}

// Forget deletes a receipt that Once keeps.
func Forget(ctx context.Context, src *source.Source, name string, receipt Receipt) error {
	_, err := src.Writes().ExecContext(ctx, "DELETE FROM "+source.Once.SQL()+" WHERE name = ? AND receipt = ?", name, receipt[:])
	return err
}

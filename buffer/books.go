package buffer

import (
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/internal/write"
)

const lookWithin = 5 * time.Second

var (
	ownersTable   = source.Owners.SQL()
	buffersTable  = source.Buffers.SQL()
	receiptsTable = source.Receipts.SQL()

	errMoved = errors.New("the buffer's owner or sequence number changed meanwhile")
)

// books is what MySQL holds about the owner, and about this store.
type books struct {
	epoch    uint64 // rises with each claim
	buffer   string // the owner's store; empty if there is no owner
	run      string // its process
	address  string
	sequence uint64 // this store's entries up to here are made or parked
}

// readBooks first enters this store in them, if it is not there.
func (b *Buffer) readBooks(ctx context.Context) (found books, err error) {
	m, server := b.snapshot(), ""
	look := func() error {
		ctx, cancel := context.WithTimeout(ctx, lookWithin)
		defer cancel()
		return b.Source.Writes().QueryRowContext(ctx, source.ServerIDQuery+", epoch, o.buffer, run, address, sequence FROM "+ownersTable+
			" o JOIN "+buffersTable+" b USING (name) WHERE name = ? AND b.buffer = ?", m.Name, m.ID).
			Scan(&server, &found.epoch, &found.buffer, &found.run, &found.address, &found.sequence)
	}
	if err = look(); errors.Is(err, sql.ErrNoRows) || source.IsMissing(err) {
		if err = write.Transact(ctx, b.Source, func(tx *sql.Tx) error { return enter(ctx, tx, m) }); err == nil {
			err = look()
		}
	}
	if err != nil {
		return found, err
	}
	b.mysqlSlow.Store(false)
	if server != m.Server {
		b.reviewed = time.Time{}
		err = b.update(pebble.Sync, func(m *meta) { m.Server = server })
	}
	return found, err
}

// enter takes another server that has never heard of this store to have none of its writes.
// The same server has only lost its books, and to flush again would count increments twice.
func enter(ctx context.Context, tx *sql.Tx, m meta) error {
	if _, err := tx.ExecContext(ctx, "INSERT IGNORE INTO "+ownersTable+" (name) VALUES (?)", m.Name); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, "DELETE FROM "+receiptsTable+" WHERE FALSE"); err != nil { // has it made, if it is missing
		return err
	}
	_, err := tx.ExecContext(ctx, "INSERT IGNORE INTO "+buffersTable+" VALUES (?, ?, IF(("+source.ServerIDQuery+") = ?, ?, 0))", m.Name, m.ID, m.Server, m.Flushed)
	return err
}

// matchOne runs an UPDATE, and returns errMoved unless it finds its row.
func matchOne(ctx context.Context, tx *sql.Tx, statement string, args ...any) error {
	result, err := tx.ExecContext(ctx, statement, args...)
	if err != nil {
		return err
	}
	if matched, _ := result.RowsAffected(); matched != 1 {
		return errMoved
	}
	return nil
}

// setOwner names this process, or with no store none.
func (b *Buffer) setOwner(ctx context.Context, tx *sql.Tx, seen, epoch uint64, store string) error {
	run, address := b.run, b.Address
	if store == "" {
		run, address = "", ""
	}
	return matchOne(ctx, tx, "UPDATE "+ownersTable+" SET epoch = ?, buffer = ?, run = ?, address = ? WHERE name = ? AND epoch = ?",
		epoch, store, run, address, b.Config.Name, seen)
}

// moveSequence locks the books for the rest of a transaction. It waits for any earlier one, even
// one whose client has given up on it, and fails if that was committed or the owner is another.
func (b *Buffer) moveSequence(ctx context.Context, tx *sql.Tx, m meta, to uint64, asOwner bool) error {
	if asOwner {
		if err := matchOne(ctx, tx, "UPDATE "+ownersTable+" SET run = run WHERE name = ? AND run = ?", m.Name, b.run); err != nil {
			return err
		}
	}
	return matchOne(ctx, tx, "UPDATE "+buffersTable+" SET sequence = ? WHERE name = ? AND buffer = ? AND sequence = ?", to, m.Name, m.ID, m.Flushed)
}

func highestSequence(ctx context.Context, tx *sql.Tx, m meta) (sequence uint64, err error) {
	err = tx.QueryRowContext(ctx, "SELECT MAX(sequence) FROM "+buffersTable+" WHERE name = ?", m.Name).Scan(&sequence)
	return sequence, err
}

// A row of cachesync.receipts holds a byte for its format, and then each receipt of one flush with its answer.
const (
	receiptsFormat = 1
	receiptSize    = len(write.Receipt{}) + 8
)

// saveReceipts lets a later owner know which requests were made.
func saveReceipts(ctx context.Context, tx *sql.Tx, m meta, reached uint64, entries []*entry) (err error) {
	packed := []byte{receiptsFormat}
	for _, e := range entries {
		if e.receipt != (write.Receipt{}) {
			packed = binary.BigEndian.AppendUint64(append(packed, e.receipt[:]...), uint64(e.answer))
		}
	}
	if len(packed) > 1 {
		_, err = tx.ExecContext(ctx, "REPLACE INTO "+receiptsTable+" VALUES (?, ?, ?, ?)", m.Name, reached, m.ID, packed)
	}
	if oldest := oldestGeneration(reached); err == nil && oldest > oldestGeneration(m.Flushed) {
		_, err = tx.ExecContext(ctx, "DELETE FROM "+receiptsTable+" WHERE name = ? AND sequence < ?", m.Name, oldest<<generationBits)
	}
	return err
}

// importReceipts leaves the sync to the claim that follows it.
func (b *Buffer) importReceipts(ctx context.Context, m meta) error {
	rows, err := b.Source.DB().QueryContext(ctx, "SELECT sequence, receipts FROM "+receiptsTable+" WHERE name = ? AND buffer <> ?", m.Name, m.ID)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var sequence uint64
		var packed sql.RawBytes
		if err := rows.Scan(&sequence, &packed); err != nil {
			return err
		}
		if len(packed)%receiptSize != 1 || packed[0] != receiptsFormat {
			return fmt.Errorf("%s: %w", source.Receipts, checkpoint.ErrNewerFormat)
		}
		batch := b.store.db.NewBatch()
		for one := range slices.Chunk(packed[1:], receiptSize) {
			appendReceipt(batch, sequence, write.Receipt(one), int64(binary.BigEndian.Uint64(one[receiptSize-8:])))
		}
		if err := errors.Join(batch.Commit(pebble.NoSync), batch.Close()); err != nil {
			return err
		}
	}
	return rows.Err()
}

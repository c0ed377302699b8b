package cdc

import (
	"context"
	"errors"
	"maps"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/cachesync/cachesync/checkpoint"
)

// chunkBytes is the size at which a chunk is cut, so that a channel of them is bounded in bytes.
// Between transactions, where it can end with a checkpoint, it is cut at two thirds of that.
const chunkBytes = 384 << 10

// maxPreparedHeld bounds the events of all undecided XA transactions that are kept in memory.
const maxPreparedHeld = 16 << 20

// chunk is committed changes that other connections may not see yet.
type chunk struct {
	changes []Change
	size    int

	gtids     string // MySQL's transactions that were read since the last chunk
	anonymous bool   // a change came from a transaction that is not among them

	end *checkpoint.Checkpoint // nil if the chunk ends inside a transaction
}

// reader turns events into chunks. It offers a checkpoint only between transactions.
type reader struct {
	Options
	tables *tables
	out    chan<- chunk

	at       checkpoint.Checkpoint // after the last whole transaction; its GTID is only set when it is sent
	moved    bool                  // at has changed since it was last sent
	gtids    *gtidSet
	prepared map[string]*transaction // those of at.Prepared that this reader saw
	chunk    chunk
	delivery delivery
}

func (r *reader) run(ctx context.Context) error {
	d, err := openDump(ctx, r.MySQL, r.Server, r.From)
	if err != nil {
		return err
	}
	defer d.close()
	started := r.at.Position
	err = r.read(ctx, d)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// After progress the cause may be a passing one. If it is not, the next attempt meets it at once.
	if unreadable, ok := errors.AsType[*UnreadableError](err); ok && started.File != "" && r.at.Position.Compare(started) > 0 {
		err = errors.New(unreadable.Reason)
	}
	return errors.Join(err, r.send(ctx, r.delivery.of == nil))
}

func (r *reader) read(ctx context.Context, d *dump) error {
	tx, inside := new(transaction), false
	hold := func(s step) error { return tx.hold(s) }
	for {
		if d.idle() {
			if err := r.send(ctx, true); err != nil {
				return err
			}
		}
		e, err := d.next()
		end := unfinished
		switch {
		case err != nil:
		case isGTID(e.EventType): // a transaction that never ended, at the end of a file, was lost in a crash
			inside, err = true, tx.begin(&e, d.position)
		case inside:
			end, err = tx.add(ctx, &e, r.tables, hold)
			inside = end == unfinished && e.EventType != replication.ROTATE_EVENT
		case e.EventType == replication.PREVIOUS_GTIDS_EVENT:
			// The set that capture started from may have lacked commits that were under way.
			err = r.gtids.addEarlier(&e)
		}
		if err == nil && e.EventType == replication.INCIDENT_EVENT {
			end, inside, err = unfinished, false, r.incident(ctx, tx, inside, &e, d.position)
		}
		if err == nil && end != unfinished {
			tx, err = r.finish(ctx, tx, end)
		}
		if err != nil {
			return err
		}
		// Until the file's description has come, nothing shows that it is the checkpoint's file.
		if !inside && d.fileCreated != 0 && d.position != r.at.Position {
			r.at.Position, r.at.FileCreated, r.moved = d.position, d.fileCreated, true
			if r.delivery.split || r.chunk.size >= chunkBytes*2/3 {
				r.delivery.split = false
				if err := r.send(ctx, true); err != nil {
					return err
				}
			}
		}
	}
}

// incident handles the server's own notice that it failed to log some changes.
func (r *reader) incident(ctx context.Context, tx *transaction, inside bool, e *event, end checkpoint.Position) error {
	if !inside {
		end.Offset -= uint64(e.EventSize)
		tx = &transaction{start: end}
	}
	r.gtids.add(tx.gtid)
	return r.deliver(ctx, tx, nil, "the server logged an incident: it may have lost changes")
}

// finish acts on a transaction's end, and returns the one to gather the next in.
func (r *reader) finish(ctx context.Context, tx *transaction, end ending) (*transaction, error) {
	r.gtids.add(tx.gtid)
	if end == committed {
		return tx, r.deliver(ctx, tx, tx, "")
	}
	undecided := maps.Clone(r.at.Prepared)
	if end == prepared {
		if undecided == nil {
			undecided = map[string]checkpoint.Position{}
		}
		held := 0
		for _, other := range r.prepared {
			held += cap(other.held)
		}
		if held > maxPreparedHeld {
			tx.release()
		}
		undecided[tx.xid], r.prepared[tx.xid] = tx.start, tx
		r.at.Prepared = undecided
		return new(transaction), nil
	}
	if end == xaCommitted {
		if err := r.commitPrepared(ctx, tx); err != nil {
			return tx, err
		}
	}
	delete(undecided, tx.xid)
	delete(r.prepared, tx.xid)
	r.at.Prepared = undecided
	return tx, nil
}

// commitPrepared delivers an XA transaction's rows in the place of its COMMIT.
func (r *reader) commitPrepared(ctx context.Context, commit *transaction) error {
	const lost = "an XA transaction was committed whose rows can no longer be read"
	work := r.prepared[commit.xid]
	if start, known := r.at.Prepared[commit.xid]; work == nil && known {
		work = new(transaction)
		err := r.readAgain(ctx, start, work, work.hold)
		if _, unreadable := errors.AsType[*UnreadableError](err); unreadable {
			work = nil
		} else if err != nil {
			return err
		}
	}
	if work == nil {
		return r.deliver(ctx, commit, nil, lost)
	}
	return r.deliver(ctx, commit, work, "")
}

// readAgain reads the transaction that starts at a position, on a connection of its own.
func (r *reader) readAgain(ctx context.Context, start checkpoint.Position, tx *transaction, keep func(step) error) error {
	d, err := openDump(ctx, r.MySQL, r.Server, checkpoint.Checkpoint{Position: start})
	if err != nil {
		return err
	}
	defer d.close()
	for inside, end := false, unfinished; end == unfinished && err == nil; {
		var e event
		switch e, err = d.next(); {
		case err != nil:
		case isGTID(e.EventType) && !inside:
			inside, err = true, tx.begin(&e, d.position)
		case isGTID(e.EventType), d.position.File != start.File:
			err = damaged(start, "a transaction is not where it was")
		case inside:
			end, err = tx.add(ctx, &e, r.tables, keep)
		}
	}
	return err
}

// send passes on the chunk, if it has anything to say.
func (r *reader) send(ctx context.Context, atBoundary bool) (err error) {
	if len(r.chunk.changes) == 0 && (!atBoundary || !r.moved) {
		return nil
	}
	if r.chunk.gtids, err = r.gtids.takeRecent(); err != nil {
		return err
	}
	if atBoundary {
		end := r.at
		end.GTID = r.gtids.String()
		r.chunk.end, r.moved = &end, false
	}
	select {
	case r.out <- r.chunk:
	case <-ctx.Done():
		return ctx.Err()
	}
	r.chunk = chunk{}
	return nil
}

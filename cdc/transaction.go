package cdc

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/google/uuid"

	"github.com/cachesync/cachesync/checkpoint"
)

// maxHeld is the most bytes of a transaction's events that are kept until its end.
// A larger one is read to its end, to learn what it rolled back, and then read again.
const maxHeld = 4 << 20

// step is an event of a transaction that may bear on a cache.
type step struct {
	index uint32 // among all the transaction's events, so every capture numbers it alike
	kind  replication.EventType
	table *table // of a row event; nil for a statement
	body  []byte
}

// ending is how a transaction's events end.
type ending int

const (
	unfinished ending = iota
	committed         // or rolled back, in which case all its steps are undone
	prepared          // XA: a later transaction decides
	xaCommitted
	xaRolledBack
)

// transaction gathers the events from a GTID event to the end of its group.
type transaction struct {
	start    checkpoint.Position
	gtid     gtid
	serverID uint32
	time     time.Time
	xid      string // of an XA transaction, as the server prints it

	explicit   bool // it does not end with its first statement
	events     uint32
	tables     map[uint64]*table // by table id; nil values are not watched
	savepoints map[string]uint32
	undone     [][2]uint32 // ranges of indexes whose row events were logged and then rolled back

	steps      []step
	held       []byte
	overflowed bool
}

func isGTID(kind replication.EventType) bool {
	switch kind {
	case replication.GTID_EVENT, replication.ANONYMOUS_GTID_EVENT, replication.GTID_TAGGED_LOG_EVENT, replication.MARIADB_GTID_EVENT:
		return true
	}
	return false
}

func isRows(kind replication.EventType) bool {
	switch {
	case kind >= replication.WRITE_ROWS_EVENTv2 && kind <= replication.DELETE_ROWS_EVENTv2,
		kind >= replication.WRITE_ROWS_EVENTv1 && kind <= replication.DELETE_ROWS_EVENTv1,
		kind >= replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1 && kind <= replication.MARIADB_DELETE_ROWS_COMPRESSED_EVENT_V1:
		return true
	}
	return kind == replication.PARTIAL_UPDATE_ROWS_EVENT
}

// begin starts over from a GTID event that ends at a position, keeping only memory.
func (t *transaction) begin(e *event, end checkpoint.Position) error {
	if t.tables == nil {
		t.tables = map[uint64]*table{}
	}
	clear(t.tables)
	clear(t.steps)
	end.Offset -= uint64(e.EventSize)
	*t = transaction{start: end, serverID: e.ServerID, time: time.Unix(int64(e.Timestamp), 0), tables: t.tables, steps: t.steps[:0], held: t.held[:0]}

	if e.EventType == replication.MARIADB_GTID_EVENT { // it stands for BEGIN too
		var parsed replication.MariadbGTIDEvent
		err := parsed.Decode(e.body)
		t.gtid.mariaDB, t.explicit = parsed.GTID, !parsed.IsStandalone()
		t.gtid.mariaDB.ServerID = e.ServerID
		return err
	}
	var parsed replication.GtidTaggedLogEvent
	var err error
	if e.EventType == replication.GTID_TAGGED_LOG_EVENT {
		err = parsed.Decode(e.body)
	} else {
		err = parsed.GTIDEvent.Decode(e.body)
	}
	if err == nil && parsed.GNO != 0 {
		t.gtid = gtid{server: uuid.UUID(parsed.SID), tag: parsed.Tag.String(), number: parsed.GNO}
	}
	if parsed.ImmediateCommitTimestamp != 0 {
		t.time = time.UnixMicro(int64(parsed.ImmediateCommitTimestamp))
	}
	return err
}

// add takes the transaction's next event, and gives keep any step that it makes.
func (t *transaction) add(ctx context.Context, e *event, tables *tables, keep func(step) error) (ending, error) {
	switch kind := e.EventType; {
	case kind == replication.XID_EVENT:
		return committed, nil
	case kind == replication.XA_PREPARE_LOG_EVENT:
		if onePhase := len(e.body) > 0 && e.body[0] != 0; onePhase {
			return committed, nil
		}
		return prepared, nil
	case kind == replication.TABLE_MAP_EVENT:
		table, err := tables.find(ctx, e.body)
		t.tables[tableID(e.body)] = table
		return unfinished, err
	case isRows(kind):
		t.events++
		if table := t.tables[tableID(e.body)]; table != nil {
			return unfinished, keep(step{t.events, kind, table, e.body})
		}
	case kind == replication.QUERY_EVENT, kind == replication.MARIADB_QUERY_COMPRESSED_EVENT, kind == replication.EXECUTE_LOAD_QUERY_EVENT:
		t.events++
		query, err := parseQuery(kind, e.body)
		if err != nil {
			return unfinished, damaged(t.start, err.Error())
		}
		if end, isControl := t.control(query.Query); isControl {
			return end, nil
		}
		if err := keep(step{index: t.events, kind: kind, body: e.body}); err != nil || t.explicit {
			return unfinished, err
		}
		return committed, nil
	}
	return unfinished, nil
}

func tableID(body []byte) uint64 { return mysql.FixedLengthInt(body[:min(6, len(body))]) }

func parseQuery(kind replication.EventType, body []byte) (query replication.QueryEvent, err error) {
	if kind == replication.EXECUTE_LOAD_QUERY_EVENT { // a query event with 13 more bytes of header
		body = slices.Concat(body[:13], body[26:])
	}
	if err = query.Decode(body); err == nil && kind == replication.MARIADB_QUERY_COMPRESSED_EVENT {
		query.Query, err = mysql.DecompressMariadbData(query.Query)
	}
	return query, err
}

// control follows transaction control, which the server always words the same way.
func (t *transaction) control(query []byte) (end ending, isControl bool) {
	var rest []byte
	is := func(prefix string) (ok bool) {
		rest, ok = bytes.CutPrefix(query, []byte(prefix))
		return ok
	}
	savepoint := func() string { return strings.ToLower(strings.Trim(string(rest), "`\"")) }
	switch {
	case string(query) == "BEGIN" || is("XA START "):
		t.explicit = true
	case string(query) == "COMMIT":
		return committed, true
	case string(query) == "ROLLBACK":
		t.undone = append(t.undone, [2]uint32{0, t.events})
		return committed, true
	case is("SAVEPOINT "):
		if t.savepoints == nil {
			t.savepoints = map[string]uint32{}
		}
		t.savepoints[savepoint()] = t.events
	case is("ROLLBACK TO "):
		t.undone = append(t.undone, [2]uint32{t.savepoints[savepoint()], t.events})
	case is("XA END "):
		t.xid = string(rest)
	case is("XA COMMIT "):
		t.xid = string(rest)
		return xaCommitted, true
	case is("XA ROLLBACK "):
		t.xid = string(rest)
		return xaRolledBack, true
	default:
		return unfinished, false
	}
	return unfinished, true
}

// hold keeps a step until the transaction ends, or gives up on all of them.
func (t *transaction) hold(s step) error {
	if t.overflowed || len(t.held)+len(s.body) > maxHeld {
		t.steps, t.overflowed = nil, true // the next transaction is likely to need as much room
		return nil
	}
	t.held = append(t.held, s.body...)
	s.body = t.held[len(t.held)-len(s.body):]
	t.steps = append(t.steps, s)
	return nil
}

// release drops the held steps, so that they must be read again.
func (t *transaction) release() { t.steps, t.held, t.overflowed = nil, nil, true }

func (t *transaction) isUndone(s step) bool {
	return slices.ContainsFunc(t.undone, func(r [2]uint32) bool { return r[0] < s.index && s.index < r[1] })
}

package pipeline

import (
	"strconv"
	"time"

	"github.com/cachesync/cachesync/cdc"
	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/broker"
	"github.com/cachesync/cachesync/schema"
)

// A record's header "cachesync" is text that holds what Debezium's envelope has no room for:
//
//	VERSION KIND PLACE FOLLOWS BEFORE AFTER
//
// BEFORE and AFTER have a letter for the type of each column, in upper case for one of
// the primary key, or are "-".
// A record that is not a whole or partial row has no value. What it says is in the
// header "cachesync.body" instead: an envelope, or a document with a mark or a scope.
const (
	recordVersion = '1'
	metaHeader    = "cachesync"
	bodyHeader    = "cachesync.body"
	scopeHeader   = "cachesync.scope"
)

// encoder renders changes as Kafka records, each of which is valid until the next. It serves one goroutine.
type encoder struct {
	bytes   []byte
	headers [3]broker.Header
	mark    *checkpoint.Checkpoint // the last, which every partition is sent
	marked  []byte                 // its document
	now     []byte                 // in milliseconds
	place   placeText
	source  struct {
		origin     *cdc.Origin
		table      schema.TableName
		head, tail []byte // around the row's number
	}
}

// appendKey appends a JSON object that names a row's table and primary key.
func appendKey(dst []byte, row schema.Row) []byte {
	dst = appendTable(dst, row.Shape.Table)
	var room [8]int
	primary := room[:0]
	for i, field := range row.Shape.Fields {
		if field.Primary {
			primary = append(primary, i)
		}
	}
	return append(row.AppendObject(append(dst, `,"pk":`...), primary), '}')
}

func appendTable(dst []byte, table schema.TableName) []byte {
	dst = schema.AppendString(append(dst, `{"db":`...), []byte(table.DB))
	return schema.AppendString(append(dst, `,"table":`...), []byte(table.Name))
}

func (e *encoder) begin(now time.Time) {
	e.now = strconv.AppendInt(e.now[:0], now.UnixMilli(), 10)
}

// keep takes the encoder's bytes with more appended, and returns that.
func (e *encoder) keep(all []byte) (added []byte) {
	added, e.bytes = all[len(e.bytes):], all
	return added
}

func (e *encoder) encode(c *cdc.Change, key []byte, follows checkpoint.Place) broker.Record {
	e.bytes = e.bytes[:0]
	record := broker.Record{Key: key, Headers: append(e.headers[:0], broker.Header{Key: metaHeader, Value: e.meta(c, follows)})}
	switch c.Kind {
	case cdc.Row, cdc.Partial:
		record.Value = e.envelope(c)
	case cdc.Oversize, cdc.Notice:
		record.Headers = append(record.Headers, broker.Header{Key: bodyHeader, Value: e.envelope(c)})
	case cdc.Mark:
		if e.mark != c.Mark {
			e.mark, e.marked = c.Mark, checkpoint.Encode(c.Mark)
		}
		record.Headers = append(record.Headers, broker.Header{Key: bodyHeader, Value: e.marked})
	case cdc.Resync:
	}
	if c.Scope != nil {
		record.Headers = append(record.Headers, broker.Header{Key: scopeHeader, Value: checkpoint.Encode(c.Scope)})
	}
	return record
}

func (e *encoder) meta(c *cdc.Change, follows checkpoint.Place) []byte {
	b := e.bytes
	b = append(b, recordVersion, ' ', byte(c.Kind))
	b = e.place.append(append(b, ' '), c.Place)
	b = e.place.append(append(b, ' '), follows)
	for _, image := range [...]schema.Row{c.Before, c.After} {
		if b = append(b, ' '); !image.Exists() {
			b = append(b, '-')
			continue
		}
		for _, field := range image.Shape.Fields {
			if field.Primary {
				field.Type -= 'a' - 'A'
			}
			b = append(b, byte(field.Type))
		}
	}
	return e.keep(b)
}

func (e *encoder) envelope(c *cdc.Change) []byte {
	op, before, after := byte('u'), c.Before.JSON, c.After.JSON
	if !c.Before.Exists() {
		op, before = 'c', null
	}
	if !c.After.Exists() {
		op, after = 'd', null
	}
	s := &e.source
	if table := c.Image().Shape.Table; s.origin != c.Origin || s.table != table {
		s.origin, s.table = c.Origin, table
		s.head = append(appendTable(append(s.head[:0], sourceLabel...), table), fileLabel...)
		s.head = append(schema.AppendString(s.head, []byte(c.Origin.Position.File)), `,"pos":`...)
		s.head = append(strconv.AppendUint(s.head, c.Origin.Position.Offset, 10), `,"row":`...)
		if s.tail = append(s.tail[:0], `,"gtid":`...); c.Origin.GTID == "" {
			s.tail = append(s.tail, null...)
		} else {
			s.tail = schema.AppendString(s.tail, []byte(c.Origin.GTID))
		}
		s.tail = strconv.AppendUint(append(s.tail, `,"server_id":`...), uint64(c.Origin.ServerID), 10)
		s.tail = append(strconv.AppendInt(append(s.tail, `,"ts_ms":`...), c.Origin.Time.UnixMilli(), 10), `},"op":"`...)
	}
	b := append(append(e.bytes, beforeLabel...), before...)
	b = append(append(b, afterLabel...), after...)
	b = append(strconv.AppendInt(append(b, s.head...), int64(c.Row), 10), s.tail...)
	b = append(append(append(b, op), `","ts_ms":`...), e.now...)
	return e.keep(append(b, '}'))
}

const (
	beforeLabel = `{"before":`
	afterLabel  = `,"after":`
	sourceLabel = `,"source":`
	fileLabel   = `,"file":`
)

var null = []byte("null")

package cdc

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/cachesync/cachesync/checkpoint"
)

// UnreadableError says that the binlog cannot be read from a checkpoint on: it was
// purged, replaced or damaged. Trying again will not help.
type UnreadableError struct{ Reason string }

func (e *UnreadableError) Error() string { return e.Reason }

func damaged(at checkpoint.Position, what string) error {
	return &UnreadableError{fmt.Sprintf("the binlog is damaged near %s: %s", at, what)}
}

// event is one binlog event. Its body, which has no header or checksum, is valid until the next is read.
type event struct {
	replication.EventHeader
	body []byte
}

// dump is a connection on which a server sends its binlog. It follows rotations,
// verifies checksums and unpacks compressed transactions.
type dump struct {
	conn   *client.Conn
	stop   func() bool
	packet bytes.Buffer

	position    checkpoint.Position // after the last event
	fileCreated uint32
	checksummed bool
	payload     payload

	wantCreated uint32 // what the first file's time must be, if not 0
	skipTo      uint64 // events of the first file up to this offset are passed over
}

func (d *dump) close() {
	d.stop()
	_ = d.conn.Close()
	d.payload.close()
}

// idle reports whether reading the next event may have to wait for the server.
func (d *dump) idle() bool { return !d.payload.open && d.conn.BufferedPacketSize() < 0 }

// next returns the next event. Those that only move the position have no body.
func (d *dump) next() (event, error) {
	for {
		if d.payload.open {
			if e, err := d.payload.next(); err == nil {
				return e, nil
			} else if !errors.Is(err, io.EOF) {
				return event{}, damaged(d.position, "a compressed transaction: "+err.Error())
			}
			return event{}, nil // the caller may now find the input idle
		}
		e, err := d.read()
		if err == nil {
			err = d.follow(&e)
		}
		switch {
		case err != nil:
			return event{}, err
		case d.skipTo != 0:
			if d.position.Offset >= d.skipTo {
				d.skipTo = 0
			}
		case e.EventType == replication.TRANSACTION_PAYLOAD_EVENT:
			if err := d.payload.begin(e.body); err != nil {
				return event{}, damaged(d.position, "a compressed transaction: "+err.Error())
			}
		default:
			return e, nil
		}
	}
}

const keptPacket = 4 << 20

func (d *dump) read() (e event, err error) {
	if d.packet.Cap() > keptPacket {
		d.packet = bytes.Buffer{}
	}
	d.packet.Reset()
	if err := d.conn.ReadPacketTo(&d.packet); err != nil {
		return e, fmt.Errorf("the binlog connection to MySQL broke: %w", err)
	}
	packet := d.packet.Bytes()
	if len(packet) > 0 && packet[0] == mysql.ERR_HEADER {
		err := d.conn.HandleErrorPacket(packet)
		if refusal, ok := errors.AsType[*mysql.MyError](err); ok && refusal.Code == mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG {
			return e, &UnreadableError{"MySQL cannot serve its binlog from the checkpoint: " + refusal.Message}
		}
		return e, fmt.Errorf("read MySQL's binlog: %w", err)
	}
	if len(packet) <= replication.EventHeaderSize || packet[0] != mysql.OK_HEADER {
		return e, errors.New("MySQL ended the binlog stream")
	}
	raw := packet[1:]
	if err := e.Decode(raw); err != nil {
		return e, damaged(d.position, err.Error())
	}
	e.body = raw[replication.EventHeaderSize:]
	if !d.checksummed || e.EventType == replication.FORMAT_DESCRIPTION_EVENT {
		return e, nil
	}
	end := len(raw) - replication.BinlogChecksumLength
	if end < replication.EventHeaderSize || crc32.ChecksumIEEE(raw[:end]) != binary.LittleEndian.Uint32(raw[end:]) {
		return e, damaged(d.position, "an event's checksum is wrong")
	}
	e.body = raw[replication.EventHeaderSize:end]
	return e, nil
}

// follow moves the position past an event.
func (d *dump) follow(e *event) error {
	switch e.EventType {
	case replication.ROTATE_EVENT:
		var rotate replication.RotateEvent
		if err := rotate.Decode(e.body); err != nil {
			return damaged(d.position, err.Error())
		}
		if d.position.File != "" {
			d.skipTo = 0
		}
		d.position, d.fileCreated = checkpoint.Position{File: string(rotate.NextLogName), Offset: rotate.Position}, 0
		return nil
	case replication.FORMAT_DESCRIPTION_EVENT:
		var format replication.FormatDescriptionEvent
		if err := format.Decode(e.body); err != nil {
			return damaged(d.position, err.Error())
		}
		if d.wantCreated != 0 && d.wantCreated != e.Timestamp {
			return &UnreadableError{fmt.Sprintf("%s is not the file that the checkpoint was in: the binlog was reset or restored", d.position.File)}
		}
		d.checksummed = format.ChecksumAlgorithm == replication.BINLOG_CHECKSUM_ALG_CRC32
		d.fileCreated, d.wantCreated = e.Timestamp, 0
		if d.position.Offset > firstEvent { // it is sent out of order, ahead of the offset that was asked for
			return nil
		}
	case replication.HEARTBEAT_EVENT:
		if string(e.body) != d.position.File {
			return nil
		}
	}
	// The header has only the low 32 bits of the event's end, and a file can pass 4 GiB.
	if e.LogPos != 0 {
		d.position.Offset += uint64(e.LogPos - uint32(d.position.Offset))
	}
	return nil
}

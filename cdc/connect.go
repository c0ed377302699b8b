package cdc

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/direct"
	"github.com/cachesync/cachesync/internal/source"
)

const (
	keepAlive   = time.Second      // how often an idle server must say something
	readTimeout = 10 * time.Second // after which its silence ends the connection
	readBuffer  = 256 << 10
	firstEvent  = 4 // the offset of a file's first event
)

// errOtherServer says that the DSN no longer names the server that is being captured.
var errOtherServer = errors.New("another MySQL server answers at this address now")

// openDump asks a server for its binlog from a checkpoint on.
//
// It speaks through go-mysql's client rather than its BinlogSyncer, which queues by
// count rather than bytes, cannot tell when its input is idle, and on closing sends
// a KILL that may hit a stranger after a server restart.
func openDump(ctx context.Context, cfg config.MySQL, server source.Server, from checkpoint.Checkpoint) (*dump, error) {
	d := &dump{wantCreated: from.FileCreated, stop: func() bool { return false }}
	dial := func(dialCtx context.Context, network, addr string) (net.Conn, error) {
		conn, err := direct.Through((&net.Dialer{Timeout: readTimeout}).DialContext)(dialCtx, network, addr)
		if err == nil {
			d.stop = context.AfterFunc(ctx, func() { _ = conn.Close() })
		}
		return conn, err
	}
	driver := cfg.Driver
	connect := func(secure *tls.Config) (*client.Conn, error) {
		return client.ConnectWithDialer(ctx, driver.Net, driver.Addr, driver.User, driver.Passwd, "", dial, func(c *client.Conn) error {
			c.SetTLSConfig(secure)
			c.ReadTimeout, c.WriteTimeout, c.BufferSize = readTimeout, readTimeout, readBuffer
			return nil
		})
	}
	conn, err := connect(driver.TLS)
	if err != nil && driver.AllowFallbackToPlaintext { // the DSN says tls=preferred
		d.stop()
		conn, err = connect(nil)
	}
	if err != nil {
		d.stop()
		return nil, fmt.Errorf("connect to MySQL for its binlog: %w", err)
	}
	d.conn = conn
	conn.EnableReadBuffering(readBuffer)
	if err := d.request(server, from); err != nil {
		d.close()
		return nil, fmt.Errorf("ask MySQL for its binlog: %w", err)
	}
	return d, nil
}

func (d *dump) request(server source.Server, from checkpoint.Checkpoint) error {
	identity, err := d.conn.Execute(source.ServerIDQuery)
	if err != nil {
		return err
	}
	if id, _ := identity.GetString(0, 0); id != server.ID {
		return errOtherServer
	}
	// The write timeout lets the connection wait while a large transaction is read on another.
	settings := fmt.Sprintf("SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', @mariadb_slave_capability = 4,"+
		" @master_heartbeat_period = %[1]d, @source_heartbeat_period = %[1]d, SESSION net_write_timeout = 86400", keepAlive)
	byGTID := from.Position.File == ""
	if byGTID && server.MariaDB {
		settings += ", @slave_gtid_strict_mode = 1, @slave_connect_state = '" + mysql.Escape(from.GTID) + "'"
	}
	if _, err := d.conn.Execute(settings); err != nil {
		return err
	}

	// A server drops an older connection that gave the same id, so each takes its own.
	replicaID := rand.Uint32() | 1<<31
	le, packet := binary.LittleEndian, make([]byte, 4) // room for the packet's header
	if byGTID && !server.MariaDB {
		set, err := mysql.ParseMysqlGTIDSet(from.GTID)
		if err != nil {
			return err
		}
		encoded := set.Encode()
		packet = le.AppendUint32(le.AppendUint16(append(packet, mysql.COM_BINLOG_DUMP_GTID), 0), replicaID)
		packet = le.AppendUint64(le.AppendUint32(packet, 0), firstEvent) // no file name
		packet = append(le.AppendUint32(packet, uint32(len(encoded))), encoded...)
	} else {
		offset := max(from.Position.Offset, firstEvent)
		if offset > math.MaxUint32 { // the command has only 32 bits for it
			d.skipTo, offset = offset, firstEvent
		}
		packet = le.AppendUint16(le.AppendUint32(append(packet, mysql.COM_BINLOG_DUMP), uint32(offset)), 0)
		packet = append(le.AppendUint32(packet, replicaID), from.Position.File...)
	}
	d.conn.ResetSequence()
	return d.conn.WritePacket(packet)
}

package cdc

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"
)

// payload reads the events inside a compressed transaction one at a time. go-mysql
// would unpack them all at once, and a transaction has no size limit.
type payload struct {
	open    bool
	decoder *zstd.Decoder
	events  bufio.Reader
	body    bytes.Buffer
}

// begin starts on the body of a TRANSACTION_PAYLOAD_EVENT, which must stay valid until next returns io.EOF.
func (p *payload) begin(body []byte) (err error) {
	// The header is fields of (type, length, value), up to an end mark. Types and lengths fit one byte.
	compression := uint64(replication.ZSTD)
	for len(body) > 0 && body[0] != replication.OTW_PAYLOAD_HEADER_END_MARK {
		if len(body) < 2 || len(body) < 2+int(body[1])+9 { // 9 bytes let any integer be read
			return errors.New("its header is cut short")
		}
		if body[0] == replication.OTW_PAYLOAD_COMPRESSION_TYPE_FIELD {
			compression, _, _ = mysql.LengthEncodedInt(body[2:])
		}
		body = body[2+int(body[1]):]
	}
	if len(body) == 0 || compression != replication.ZSTD {
		return errors.New("it is not in zstd format")
	}
	if p.decoder == nil {
		if p.decoder, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)); err != nil {
			return err
		}
	}
	p.open = true
	p.events.Reset(p.decoder)
	return p.decoder.Reset(bytes.NewReader(body[1:]))
}

// next returns the next event, or io.EOF.
func (p *payload) next() (e event, err error) {
	if p.body.Cap() > keptPacket {
		p.body = bytes.Buffer{}
	}
	var header [replication.EventHeaderSize]byte
	if _, err = io.ReadFull(&p.events, header[:]); err == nil {
		err = e.Decode(header[:])
	}
	if err != nil {
		p.open = false
		return e, err
	}
	p.body.Reset()
	if _, err := io.CopyN(&p.body, &p.events, int64(e.EventSize)-replication.EventHeaderSize); err != nil {
		return e, errors.New("an event is cut short")
	}
	e.body = p.body.Bytes()
	return e, nil
}

func (p *payload) close() {
	if p.decoder != nil {
		p.decoder.Close()
	}
}

package broker

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/bits"
	"slices"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/segmentio/kafka-go/compress"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cachesync/cachesync/internal/spare"
)

// Records are packed into batches with kmsg, which works on slices. kafka-go passes each
// field through an interface and a paged buffer, which costs more than decoding the binlog.

// Record is a Kafka record.
type Record struct {
	Offset     int64
	Key, Value []byte // nil for none
	Headers    []Header
}

// Header is one of a record's headers.
type Header = kmsg.Header

// The layout of a batch.
const (
	batchFormat   = 2
	lengthEnd     = 12 // the length counts from here
	checksumEnd   = 21 // and the checksum from here
	batchHeader   = 61
	codecBits     = 0x07
	controlBit    = 0x20
	compressAbove = 2 // records
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errDamaged = errors.New("a batch of records is damaged")
)

func varintSize(n int) int { return (bits.Len(uint(n)<<1|1) + 6) / 7 }
func fieldSize(n int) int  { return varintSize(n) + n }

// size returns how many bytes the record's key, value and headers take in a batch.
func (r *Record) size() int {
	size := fieldSize(len(r.Key)) + fieldSize(len(r.Value)) + varintSize(len(r.Headers))
	for _, header := range r.Headers {
		size += fieldSize(len(header.Key)) + fieldSize(len(header.Value))
	}
	return size
}

// Each use has its own buffers, as their sizes differ severalfold.
var plains, compressions, onWire spare.Slices[byte]

// Batch is records as a broker takes them.
type Batch []byte

// Pack returns one batch of the records.
func Pack(records ...Record) Batch {
	var p Packer
	for i := range records {
		p.Add(&records[i])
	}
	return p.Finish()
}

// Packer makes one batch. The zero Packer is ready.
type Packer struct {
	plain []byte
	count int32
}

// Add keeps none of the record's bytes.
func (p *Packer) Add(r *Record) {
	const attributesAndTime = 2
	if p.count == 0 {
		p.plain = plains.Take()
	}
	length := attributesAndTime + varintSize(int(p.count)) + r.size()
	p.plain = (&kmsg.Record{Length: int32(length), OffsetDelta: p.count, Key: r.Key, Value: r.Value, Headers: r.Headers}).AppendTo(p.plain)
	p.count++
}

// Finish returns the batch, and ends the Packer's use.
func (p *Packer) Finish() Batch {
	now, plain := time.Now(), p.plain
	defer plains.Give(plain[:0])
	batch := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: batchFormat, FirstTimestamp: now.UnixMilli(), MaxTimestamp: now.UnixMilli(),
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		LastOffsetDelta: p.count - 1, NumRecords: p.count, Records: plain,
	}
	if p.count > compressAbove {
		room := slices.Grow(compressions.Take(), s2.MaxEncodedLen(len(plain)))
		defer compressions.Give(room)
		batch.Attributes, batch.Records = int16(compress.Snappy), s2.EncodeSnappy(room, plain)
	}
	batch.Length = int32(batchHeader + len(batch.Records) - lengthEnd)
	packed := batch.AppendTo(onWire.Take())
	binary.BigEndian.PutUint32(packed[checksumEnd-4:], crc32.Checksum(packed[checksumEnd:], castagnoli))
	return packed
}

// unpack gives each the records of some batches, from an offset on. A broker may cut the last batch short.
func unpack(batches []byte, from int64, each func(Record) error) error {
	for len(batches) >= batchHeader {
		size := lengthEnd + int64(binary.BigEndian.Uint32(batches[lengthEnd-4:]))
		if size > int64(len(batches)) {
			break
		}
		var batch kmsg.RecordBatch
		if batch.ReadFrom(batches[:size]) != nil || batch.Magic != batchFormat || uint32(batch.CRC) != crc32.Checksum(batches[checksumEnd:size], castagnoli) {
			return errDamaged
		}
		if batches = batches[size:]; batch.Attributes&controlBit == 0 {
			if err := unpackRecords(&batch, from, each); err != nil {
				return err
			}
		}
	}
	return nil
}

func unpackRecords(batch *kmsg.RecordBatch, from int64, each func(Record) error) error {
	plain, err := decompress(plains.Take(), compress.Compression(batch.Attributes&codecBits), batch.Records)
	defer plains.Give(plain[:0])
	var r kmsg.Record
	for err == nil && len(plain) > 0 {
		length, n := binary.Varint(plain)
		if n <= 0 || length < 0 || length > int64(len(plain)-n) || r.UnsafeReadFrom(plain[:n+int(length)]) != nil {
			return errDamaged
		}
		plain = plain[n+int(length):]
		if offset := batch.FirstOffset + int64(r.OffsetDelta); offset >= from {
			err = each(Record{offset, r.Key, r.Value, r.Headers})
		}
	}
	return err
}

// decompress uses room if it can. It knows every codec, since a topic's compression.type can have the broker use another.
func decompress(room []byte, kind compress.Compression, data []byte) ([]byte, error) {
	switch {
	case kind == compress.None:
		return append(room, data...), nil
	case kind == compress.Snappy: // without the copies of a stream
		return xerial.DecodeInto(room, data)
	case kind.Codec() == nil:
		return nil, fmt.Errorf("a batch of records has the unknown compression %d", kind)
	}
	reader := kind.Codec().NewReader(bytes.NewReader(data))
	defer reader.Close()
	return io.ReadAll(reader)
}

package broker

import (
	"bytes"
	"context"
	"errors"
	"io"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/compress"
	"github.com/segmentio/kafka-go/compress/snappy"
	"github.com/segmentio/kafka-go/protocol"
)

// kafka-go has no other place for this. Its default level took a seventh of the daemon's time in catch-up.
func init() { compress.SnappyCodec.Compression = snappy.FasterCompression }

// Record is a Kafka record.
type Record struct {
	Offset     int64
	Key, Value []byte // nil for none
	Headers    []kafka.Header
}

// records feeds kafka-go a slice without an allocation for each record.
type records struct {
	left       []Record
	current    kafka.Record
	key, value buffer
}

type buffer struct{ bytes.Reader }

func (*buffer) Close() error { return nil }

func (b *buffer) holding(data []byte) kafka.Bytes {
	if data == nil {
		return nil
	}
	b.Reset(data)
	return b
}

func (r *records) ReadRecord() (*kafka.Record, error) {
	if len(r.left) == 0 {
		return nil, io.EOF
	}
	next := &r.left[0]
	r.current, r.left = kafka.Record{Key: r.key.holding(next.Key), Value: r.value.holding(next.Value), Headers: next.Headers}, r.left[1:]
	return &r.current, nil
}

// IsTooLarge reports whether a broker refused records for their size.
func IsTooLarge(err error) bool {
	return errors.Is(err, kafka.MessageSizeTooLarge) || errors.Is(err, kafka.RecordListTooLarge)
}

// Produce returns when every in-sync replica has the records. After an error they may have landed all the same.
func (c *Client) Produce(ctx context.Context, topic string, partition int, batch []Record) error {
	request := &kafka.ProduceRequest{Topic: topic, Partition: partition, RequiredAcks: kafka.RequireAll, Records: &records{left: batch}}
	if len(batch) > 2 {
		request.Compression = kafka.Snappy
	}
	response, err := c.kafka.Produce(ctx, request)
	if err == nil {
		err = response.Error
	}
	return explain("write to "+topic, err)
}

// ErrOutOfRange says that a partition does not have an offset: it was trimmed, or made anew.
var ErrOutOfRange error = kafka.OffsetOutOfRange

// Fetch gives each the records from an offset on, waiting up to a time for the first,
// and returns the offset after the partition's last. each may keep what it is given.
func (c *Client) Fetch(ctx context.Context, topic string, partition int, offset int64, wait time.Duration, each func(Record) error) (end int64, err error) {
	response, err := c.kafka.Fetch(ctx, &kafka.FetchRequest{
		Topic: topic, Partition: partition, Offset: offset, MaxWait: wait, MinBytes: min(int64(wait), 1), MaxBytes: fetchBytes,
	})
	if err == nil {
		err = response.Error
	}
	var arena []byte
	take := func(from protocol.Bytes) (data []byte) {
		if from == nil || err != nil {
			return nil
		}
		size := from.Len()
		if len(arena) < size {
			arena = make([]byte, max(size, min(2*cap(arena)+4*size, 64<<10)))
		}
		data, arena = arena[:size:size], arena[size:]
		_, err = io.ReadFull(from, data)
		_ = from.Close()
		return data
	}
	for err == nil {
		var fetched *kafka.Record
		if fetched, err = response.Records.ReadRecord(); errors.Is(err, io.EOF) {
			return response.HighWatermark, nil
		} else if err != nil {
			break
		}
		record := Record{Offset: fetched.Offset, Key: take(fetched.Key), Value: take(fetched.Value), Headers: fetched.Headers}
		if err == nil && record.Offset >= offset { // a fetch brings whole batches
			if err := each(record); err != nil {
				return 0, err
			}
		}
	}
	return 0, explain("read "+topic, err)
}

// Offsets returns a partition's first offset, and the one after its last.
func (c *Client) Offsets(ctx context.Context, topic string, partition int) (first, end int64, err error) {
	for offset, request := range map[*int64]kafka.OffsetRequest{&first: kafka.FirstOffsetOf(partition), &end: kafka.LastOffsetOf(partition)} {
		response, err := c.kafka.ListOffsets(ctx, &kafka.ListOffsetsRequest{Topics: map[string][]kafka.OffsetRequest{topic: {request}}})
		if err == nil {
			found := response.Topics[topic][0]
			*offset, err = max(found.FirstOffset, found.LastOffset), found.Error
		}
		if err != nil {
			return 0, 0, explain("list the offsets of "+topic, err)
		}
	}
	return first, end, nil
}

// Size returns about how many bytes the record takes in a request.
func (r Record) Size() int {
	size := 16 + len(r.Key) + len(r.Value)
	for _, header := range r.Headers {
		size += 4 + len(header.Key) + len(header.Value)
	}
	return size
}

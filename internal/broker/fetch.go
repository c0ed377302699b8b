package broker

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/fetch"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	fetchBytes   = 128 << 10 // as compressed; a fetch always brings at least one batch
	largestReply = 1 << 27
	// LongestWait is the most that a fetch may be asked to wait, within the time that any request has.
	LongestWait = requestTimeout
)

// ErrOutOfRange says that a partition does not have an offset: it was trimmed, or made anew.
var ErrOutOfRange error = kafka.OffsetOutOfRange

// Fetch gives each the records from an offset on, waiting up to a time for the first, and returns the
// offset after the partition's last. A record is valid until each returns.
func (c *Client) Fetch(ctx context.Context, topic string, partition int, offset int64, wait time.Duration, each func(Record) error) (end int64, err error) {
	bounded, cancel := context.WithTimeout(ctx, c.kafka.Timeout)
	defer cancel()
	reply, err := c.transport.RoundTrip(bounded, c.kafka.Addr, &rawFetch{client: c.transport.ClientID, Request: fetch.Request{
		ReplicaID: -1, SessionEpoch: -1, MaxWaitTime: int32(wait.Milliseconds()), MinBytes: int32(min(wait, 1)), MaxBytes: fetchBytes,
		Topics: []fetch.RequestTopic{{Topic: topic, Partitions: []fetch.RequestPartition{{
			Partition: int32(partition), CurrentLeaderEpoch: -1, FetchOffset: offset, LogStartOffset: -1, PartitionMaxBytes: fetchBytes,
		}}}},
	}})
	if err != nil {
		return 0, explain("read "+topic, err)
	}
	found := reply.(*fetched)
	defer onWire.Give(found.body[:0])
	if found.ErrorCode != 0 {
		return 0, explain("read "+topic, kafka.Error(found.ErrorCode))
	}
	if err = unpack(found.RecordBatches, offset, each); errors.Is(err, errDamaged) {
		err = explain("read "+topic, err)
	}
	return found.HighWatermark, err
}

// rawFetch is a fetch that kafka-go routes and sends, and whose batches are left as they came.
type rawFetch struct {
	fetch.Request
	client  string
	version int16
}

// fetched is the reply to a rawFetch.
type fetched struct {
	kmsg.FetchResponseTopicPartition
	body []byte // which the batches point into
}

func (*fetched) ApiKey() protocol.ApiKey { return protocol.Fetch } //nolint:revive // kafka-go's name

func (f *rawFetch) Prepare(version int16)                   { f.version = version }
func (f *rawFetch) Required(map[protocol.ApiKey]int16) bool { return true }

func (f *rawFetch) RawExchange(conn io.ReadWriter) (protocol.Message, error) {
	const correlation = 0 // a connection has one request at a time, and is closed after a failure
	var head struct{ Size, Correlation int32 }
	if err := protocol.WriteRequest(conn, f.version, correlation, f.client, &f.Request); err != nil {
		return nil, err
	}
	if err := binary.Read(conn, binary.BigEndian, &head); err != nil {
		return nil, err
	}
	if head.Correlation != correlation || head.Size < 4 || head.Size > largestReply {
		return nil, errNoReply
	}
	size := int(head.Size - 4)
	body, reply := slices.Grow(onWire.Take(), size)[:size], kmsg.FetchResponse{Version: f.version}
	if _, err := io.ReadFull(conn, body); err != nil {
		return nil, err
	}
	switch err := reply.ReadFrom(body); {
	case reply.ErrorCode != 0:
		return &fetched{kmsg.FetchResponseTopicPartition{ErrorCode: reply.ErrorCode}, body}, nil
	case err != nil || len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1:
		return nil, errNoReply
	}
	return &fetched{reply.Topics[0].Partitions[0], body}, nil
}

var errNoReply = errors.New("the broker's answer is not the reply to a fetch")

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

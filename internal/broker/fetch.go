package broker

import (
	"context"
	"errors"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	fetchBytes   = 128 << 10 // as compressed; a fetch always brings at least one batch
	fetchVersion = 11        // the last with plain headers
	// LongestWait is the most that a fetch may be asked to wait, within the time that any request has.
	LongestWait = requestTimeout
)

// ErrOutOfRange says that a partition does not have an offset: it was trimmed, or made anew.
var ErrOutOfRange error = kafka.OffsetOutOfRange

// Fetch gives each the records from an offset on, waiting up to a time for the first, and returns the
// offset after the partition's last. A record is valid until each returns.
func (c *Client) Fetch(ctx context.Context, topic string, partition int, offset int64, wait time.Duration, each func(Record) error) (end int64, err error) {
	var reply kmsg.FetchResponse
	body, err := c.ask(ctx, &exchange{topic: topic, partition: int32(partition), reply: &reply, within: replyTimeout, request: &kmsg.FetchRequest{
		Version: fetchVersion, ReplicaID: -1, SessionEpoch: -1, MaxWaitMillis: int32(wait.Milliseconds()), MinBytes: int32(min(wait, 1)), MaxBytes: fetchBytes,
		Topics: []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{{
			Partition: int32(partition), CurrentLeaderEpoch: -1, FetchOffset: offset, LogStartOffset: -1, PartitionMaxBytes: fetchBytes,
		}}}},
	}})
	defer onWire.Give(body)
	switch {
	case err != nil:
	case reply.ErrorCode != 0:
		err = kafka.Error(reply.ErrorCode)
	case len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1:
		err = errNoReply
	case reply.Topics[0].Partitions[0].ErrorCode != 0:
		err = kafka.Error(reply.Topics[0].Partitions[0].ErrorCode)
	default:
		found := &reply.Topics[0].Partitions[0]
		if err = unpack(found.RecordBatches, offset, each); !errors.Is(err, errDamaged) {
			return found.HighWatermark, err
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

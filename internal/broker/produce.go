package broker

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
)

// Produce returns when every in-sync replica has the records, and keeps none of their bytes.
// After an error they may have landed all the same.
func (c *Client) Produce(ctx context.Context, topic string, partition int, records []Record) error {
	response, err := c.kafka.RawProduce(ctx, &kafka.RawProduceRequest{
		Topic: topic, Partition: partition, RequiredAcks: kafka.RequireAll,
		RawRecords: protocol.RawRecordSet{Reader: bytes.NewReader(pack(records, time.Now()))},
	})
	if err == nil {
		err = response.Error
	}
	return explain("write to "+topic, err)
}

// IsTooLarge reports whether a broker refused records for their size.
func IsTooLarge(err error) bool {
	return errors.Is(err, kafka.MessageSizeTooLarge) || errors.Is(err, kafka.RecordListTooLarge)
}

package broker

import (
	"bytes"
	"context"
	"errors"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
)

// Produce returns when every in-sync replica has the batch, which is then used up.
// After an error it can be sent again, and may have landed all the same.
func (c *Client) Produce(ctx context.Context, topic string, partition int, batch Batch) error {
	response, err := c.kafka.RawProduce(ctx, &kafka.RawProduceRequest{
		Topic: topic, Partition: partition, RequiredAcks: kafka.RequireAll,
		RawRecords: protocol.RawRecordSet{Reader: bytes.NewReader(batch)},
	})
	if err == nil {
		err = response.Error
	}
	if err == nil {
		onWire.Give(batch[:0])
	}
	return explain("write to "+topic, err)
}

// IsTooLarge reports whether a broker refused records for their size.
func IsTooLarge(err error) bool {
	return errors.Is(err, kafka.MessageSizeTooLarge) || errors.Is(err, kafka.RecordListTooLarge)
}

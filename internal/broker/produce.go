package broker

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const produceVersion = 8 // the last with plain headers

// Sending is a batch on its way to a partition.
type Sending struct {
	Partition int
	Batch     Batch // it is used up once it has landed

	// Err is nil if every in-sync replica has the batch. Otherwise it can be sent again, and may have landed all the same.
	Err error
}

// Produce sends one batch, as a Sending does.
func (c *Client) Produce(ctx context.Context, topic string, partition int, batch Batch) error {
	one := Sending{Partition: partition, Batch: batch}
	c.request(ctx, topic, []*Sending{&one}, replyTimeout)
	return one.Err
}

// ProduceAll sends small batches for distinct partitions, in one request to each of their leaders.
func (c *Client) ProduceAll(ctx context.Context, topic string, all []Sending) {
	var leaders map[int]int
	if len(all) > 1 {
		leaders = c.leaders(ctx, topic)
	}
	shares := map[int][]*Sending{}
	for i := range all {
		leader := leaders[all[i].Partition]
		shares[leader] = append(shares[leader], &all[i])
	}
	var requests sync.WaitGroup
	defer requests.Wait()
	for leader, share := range shares {
		if delete(shares, leader); len(shares) > 0 {
			requests.Go(func() { c.request(ctx, topic, share, requestTimeout) })
		} else {
			c.request(ctx, topic, share, requestTimeout)
		}
	}
}

// leaders returns each partition's, from the transport's memory. If that is wrong or empty, requests fail and say why.
func (c *Client) leaders(ctx context.Context, topic string) map[int]int {
	leaders := map[int]int{}
	if known, err := c.kafka.Metadata(ctx, &kafka.MetadataRequest{Topics: []string{topic}}); err == nil && len(known.Topics) == 1 {
		for _, partition := range known.Topics[0].Partitions {
			leaders[partition.ID] = partition.Leader.ID
		}
	}
	return leaders
}

var errUnanswered = errors.New("the broker's reply left out a partition")

// request sends batches whose partitions have one leader.
func (c *Client) request(ctx context.Context, topic string, share []*Sending, within time.Duration) {
	batches := make([]kmsg.ProduceRequestTopicPartition, len(share))
	for i, s := range share {
		batches[i] = kmsg.ProduceRequestTopicPartition{Partition: int32(s.Partition), Records: s.Batch}
	}
	var reply kmsg.ProduceResponse
	body, err := c.ask(ctx, &exchange{topic: topic, partition: batches[0].Partition, reply: &reply, within: within, request: &kmsg.ProduceRequest{
		Version: produceVersion, Acks: int16(kafka.RequireAll), TimeoutMillis: int32(requestTimeout.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: batches}},
	}})
	defer onWire.Give(body)
	var answers []kmsg.ProduceResponseTopicPartition
	if err == nil && len(reply.Topics) == 1 {
		answers = reply.Topics[0].Partitions
	}
	for _, s := range share {
		s.Err = cmp.Or(err, errUnanswered)
		for _, answer := range answers {
			if int(answer.Partition) == s.Partition && answer.ErrorCode != 0 {
				s.Err = kafka.Error(answer.ErrorCode)
			} else if int(answer.Partition) == s.Partition {
				s.Err = nil
				onWire.Give(s.Batch[:0])
			}
		}
		s.Err = explain("write to "+topic, s.Err)
	}
}

// IsTooLarge reports whether a broker refused records for their size.
func IsTooLarge(err error) bool {
	return errors.Is(err, kafka.MessageSizeTooLarge) || errors.Is(err, kafka.RecordListTooLarge)
}

// Package kafkastore keeps checkpoints in a compacted Kafka topic of one partition.
package kafkastore

import (
	"context"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/broker"
)

// Open returns the store in a deployment's checkpoint topic, which must exist.
// After an error, open it again: the topic may have been made anew.
func Open(client *broker.Client) *checkpoint.Store {
	return checkpoint.NewStore(&log{client: client, next: -1})
}

type log struct {
	client *broker.Client
	next   int64 // the first offset that has not been read; negative before the first read
}

func (l *log) Append(ctx context.Context, key string, entry []byte) error {
	return l.client.Produce(ctx, l.client.Checkpoints, 0, broker.Pack(broker.Record{Key: []byte(key), Value: entry}))
}

func (l *log) Read(ctx context.Context, each func([]byte) error) (err error) {
	if l.next < 0 {
		first, _, err := l.client.Offsets(ctx, l.client.Checkpoints, 0)
		if err != nil {
			return err
		}
		l.next = first
	}
	for end := l.next + 1; l.next < end && err == nil; {
		end, err = l.client.Fetch(ctx, l.client.Checkpoints, 0, l.next, 0, func(record broker.Record) error {
			l.next = record.Offset + 1
			return each(record.Value)
		})
	}
	return err
}

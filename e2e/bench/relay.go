package main

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/broker"
	"github.com/cachesync/cachesync/internal/testserver"
)

// startRelay does the least that any route through Kafka must, for that many changes: it reads the binlog, writes to one
// partition, reads that and sets the keys. It has no barrier, mark, fence or group, so its lag is the servers' and the machine's.
func startRelay(t testserver.T, e *harness.Env, changes int) {
	ctx, cancel := context.WithCancel(context.Background())
	client, err := broker.Open(e.Name, &config.Kafka{Brokers: e.Kafka.Brokers, Partitions: 1, Retention: time.Hour})
	testserver.Must(t, err)
	_, err = client.EnsureTopics(ctx)
	testserver.Must(t, err)

	var stages errgroup.Group
	t.Cleanup(func() {
		cancel()
		_ = stages.Wait() // a failure shows as keys that never arrive
		client.Close()
	})
	read := make(chan []entry, changes)
	stages.Go(func() error {
		defer close(read)
		return readItems(ctx, e.DB.Server, changes, 1, read)
	})
	stages.Go(func() error {
		for entries := range read {
			for range len(read) {
				entries = append(entries, <-read...)
			}
			records := make([]broker.Record, len(entries))
			for i, item := range entries {
				records[i] = broker.Record{Key: []byte(item.key), Value: item.value}
			}
			if err := client.Produce(ctx, client.Changes, 0, broker.Pack(records...)); err != nil {
				return err
			}
		}
		return nil
	})
	stages.Go(func() (err error) {
		for offset := int64(0); err == nil; {
			pipe := e.Redis.Pipeline()
			_, err = client.Fetch(ctx, client.Changes, 0, offset, time.Second, func(record broker.Record) error {
				offset = record.Offset + 1
				return pipe.Set(ctx, string(record.Key), string(record.Value), 24*time.Hour).Err()
			})
			if err == nil {
				_, err = pipe.Exec(ctx)
			}
		}
		return err
	})
}

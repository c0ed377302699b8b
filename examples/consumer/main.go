// Command consumer is somebody else's program reading cachesync's topic. It imports nothing of cachesync,
// and prints a line for each changed row:
//
//	go run ./examples/consumer -brokers 127.0.0.1:9092 -topic cachesync.changes
//
// The topic has the tables and columns that caches use. A row's changes come in order, at least once.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/segmentio/kafka-go"
)

// change is the part of Debezium's envelope that this program needs.
type change struct {
	Op     string          `json:"op"` // c, u or d
	Before json.RawMessage `json:"before"`
	After  json.RawMessage `json:"after"`
	Source struct {
		Table string `json:"table"`
	} `json:"source"`
}

func main() {
	brokers := flag.String("brokers", "127.0.0.1:9092", "Kafka's `addresses`, with commas between")
	topic := flag.String("topic", "cachesync.changes", "the deployment's name, and .changes")
	group := flag.String("group", "example", "a consumer group of your own")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers: strings.Split(*brokers, ","), Topic: *topic, GroupID: *group,
		MaxWait: time.Second, CommitInterval: time.Second, ErrorLogger: log.Default(),
	})
	err := consume(ctx, reader)
	interrupted := ctx.Err() != nil
	stop()
	if err := reader.Close(); err != nil {
		log.Print(err)
	}
	if !interrupted {
		log.Fatal(err)
	}
}

func consume(ctx context.Context, reader *kafka.Reader) error {
	for {
		record, err := reader.FetchMessage(ctx)
		if err != nil {
			return err
		}
		// A record with no value is cachesync's own: a mark of progress, or a notice of what it could not
		// send as rows, such as a TRUNCATE or a row that is too big.
		if len(record.Value) > 0 {
			var c change
			if err := json.Unmarshal(record.Value, &c); err != nil {
				return fmt.Errorf("partition %d, offset %d: %w", record.Partition, record.Offset, err)
			}
			fmt.Printf("%s %s %s -> %s\n", c.Op, c.Source.Table, c.Before, c.After)
		}
		// Only after the work is done, so that a crash repeats a change and never loses one.
		if err := reader.CommitMessages(ctx, record); err != nil {
			return err
		}
	}
}

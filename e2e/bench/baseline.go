package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"strconv"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/internal/testserver"
)

// item is a row of items, as cachesync would render it.
type item struct {
	ID        int64  `json:"id"`
	SKU       string `json:"sku"`
	Title     string `json:"title"`
	Price     string `json:"price"`
	Stock     int32  `json:"stock"`
	Status    string `json:"status"`
	Note      string `json:"note"`
	UpdatedAt string `json:"updated_at"`
}

type entry struct {
	key   string
	value []byte
}

// baseline is the plain way to do the job, done well: go-mysql's stock decoder, encoding/json on a struct, and
// SETs with a TTL, pipelined 1,000 at a time beside the reader. It has no barrier, fence or checkpoint. It applies
// that many changes from the start of the server's binlog.
func baseline(db *testserver.Database, client redis.UniversalClient, changes int) error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*testserver.Patience)
	defer cancel()
	batches := make(chan []entry, 4)
	stages, ctx := errgroup.WithContext(ctx)
	stages.Go(func() error {
		defer close(batches)
		return readItems(ctx, db.Server, changes, 1000, batches)
	})
	stages.Go(func() error {
		for batch := range batches {
			pipe := client.Pipeline()
			for _, e := range batch {
				pipe.Set(ctx, e.key, e.value, 24*time.Hour)
			}
			if _, err := pipe.Exec(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	return stages.Wait()
}

func readItems(ctx context.Context, server *testserver.MySQL, changes, batchSize int, batches chan<- []entry) error {
	syncer := replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
		ServerID: 1, Host: server.Addr, User: "root", DiscardGTIDSet: true, Logger: slog.New(slog.DiscardHandler),
	})
	defer syncer.Close()
	stream, err := syncer.StartSync(mysql.Position{Pos: 4})
	if err != nil {
		return err
	}
	batch := make([]entry, 0, batchSize)
	for changes > 0 {
		event, err := stream.GetEvent(ctx)
		if err != nil {
			return err
		}
		rows, ok := event.Event.(*replication.RowsEvent)
		if !ok || string(rows.Table.Table) != "items" {
			continue
		}
		images := 1
		if rows.Type() == replication.EnumRowsEventTypeUpdate {
			images = 2
		}
		for i := images - 1; i < len(rows.Rows); i += images {
			batch = append(batch, encodeItem(rows.Rows[i]))
			if changes--; len(batch) < batchSize && changes > 0 {
				continue
			}
			select {
			case batches <- batch:
				batch = make([]entry, 0, batchSize)
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}

func encodeItem(row []any) entry {
	id := row[0].(int64)
	value, _ := json.Marshal(item{ // Strings and integers cannot fail.
		ID: id, SKU: row[1].(string), Title: row[2].(string), Price: row[3].(string), Stock: row[4].(int32),
		Status: [...]string{"", "draft", "live", "gone"}[row[5].(int64)], Note: row[6].(string), UpdatedAt: row[7].(string),
	})
	return entry{"item:" + strconv.FormatInt(id, 10), value}
}

package main

import (
	"crypto/sha512"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

const itemsTable = `CREATE TABLE items (id BIGINT PRIMARY KEY, sku VARCHAR(32), title VARCHAR(120), price DECIMAL(10,2),
	stock INT, status ENUM('draft','live','gone'), note VARCHAR(255), updated_at DATETIME(6))`

// newItems starts a MySQL with an empty items table, and room to keep all of it in memory.
func newItems(t testserver.T, flags ...string) *testserver.Database {
	roomy := []string{"--innodb-buffer-pool-size=1G", "--loose-innodb-redo-log-capacity=1G", "--innodb-log-buffer-size=64M"}
	db := testserver.StartMySQL(t, append(roomy, flags...)...).NewDatabase(t)
	db.Run(t, itemsTable)
	return db
}

// deployItems sets up a cache of db's items, with default settings, and a Redis of its own.
func deployItems(t testserver.T, db *testserver.Database, mode string, kafka bool) *harness.Env {
	e := harness.New(t, harness.Setup{DB: db, Kafka: kafka, Caches: `item: {table: items, key: "item:{id}", mode: ` + mode + `}`})
	if kafka {
		e.Configure("kafka: {partitions: null}")
	}
	return e
}

// insertItems is the statement that inserts the ids from first to last. A row is about 200 bytes, and its text
// differs from its neighbours', so that compression gets no gift.
func insertItems(first, last int) string {
	rows := make([]string, 0, last-first+1)
	for id := first; id <= last; id++ {
		noise := sha512.Sum512([]byte(strconv.Itoa(id)))
		rows = append(rows, fmt.Sprintf("(%d, 'SKU-%08[1]d', 'Item %x', %d.%02d, %d, 'live', 'Note %x', NOW(6))",
			id, noise[:14], id%500, id%100, id%1000, noise[14:48]))
	}
	return "INSERT INTO items VALUES " + strings.Join(rows, ",")
}

// updateItems is the statement that changes the ids from first to last.
func updateItems(first, last int) string {
	return fmt.Sprintf("UPDATE items SET stock = stock + 1, price = price + 0.5, updated_at = NOW(6) WHERE id BETWEEN %d AND %d", first, last)
}

// eachItem commits statement for the ids from 1 to rows, in transactions of that size.
func eachItem(t testserver.T, db *testserver.Database, rows, size int, statement func(first, last int) string) {
	const rowsPerCall = 2000
	var writers errgroup.Group
	writers.SetLimit(4)
	var call []string
	for first := 1; first <= rows; first += size {
		call = append(call, statement(first, min(first+size-1, rows)))
		if len(call)*size >= rowsPerCall || first+size > rows {
			statements := strings.Join(call, ";")
			writers.Go(func() error {
				_, err := db.Exec(statements)
				return err
			})
			call = nil
		}
	}
	testserver.Must(t, writers.Wait())
}

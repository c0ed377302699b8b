package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

const (
	writeKeys    = 10_000
	writeClients = 64
	writeSkew    = 1.2 // of a Zipf distribution: the hottest key gets a fifth of the writes
)

// writeRow is about as long as an item. Its stock is what each write adds.
func writeRow(id, n int) string {
	return fmt.Sprintf(`{"sku":"SKU-%08d","title":"Item %028d","price":"%d.50","stock":1,"status":"live","note":"Note %068[2]d","updated_at":"2027-01-02 03:04:05.%06[3]d"}`,
		id, n, n%1000)
}

// deployWrites starts a daemon that writes behind to a durable MySQL.
func deployWrites(b *bench, keys int) (*harness.Env, *redis.Client) {
	db := newItems(b, testserver.Durable...)
	db.SetMaxIdleConns(writeClients)
	eachItem(b, db, keys, 1000, insertItems)
	e := harness.New(b, harness.Setup{DB: db, Gateway: true, Caches: `item: {table: items, key: "item:{id}", write: behind}`})
	client := redis.NewClient(&redis.Options{Addr: e.Gateway, Protocol: 2, PoolSize: writeClients, MaxRetries: -1, ReadTimeout: testserver.Patience})
	b.Cleanup(func() { _ = client.Close() })
	return e, client
}

func writeBehind(b *bench) {
	e, client := deployWrites(b, writeKeys)
	e.Start()
	e.Wait()
	ctx := context.Background()
	addOne, err := e.DB.Prepare("UPDATE items SET stock = stock + 1 WHERE id = ?")
	testserver.Must(b, err)
	setRow, err := e.DB.Prepare("UPDATE items SET sku = ?, title = ?, price = ?, stock = 1, status = 'live', note = ?, updated_at = NOW(6) WHERE id = ?")
	testserver.Must(b, err)
	increments := [2]func(id, n int) error{
		func(id, _ int) error { _, err := addOne.Exec(id); return err },
		func(id, _ int) error { return client.HIncrBy(ctx, "item:"+strconv.Itoa(id), "stock", 1).Err() },
	}
	rows := [2]func(id, n int) error{
		func(id, n int) error {
			_, err := setRow.Exec(fmt.Sprintf("SKU-%08d", id), fmt.Sprintf("Item %028d", n), n%1000, fmt.Sprintf("Note %068d", n), id)
			return err
		},
		func(id, n int) error { return client.Set(ctx, "item:"+strconv.Itoa(id), writeRow(id, n), 0).Err() },
	}
	for _, load := range []struct {
		name    string
		clients int
		writes  [2]func(id, n int) error
	}{{"increments", writeClients, increments}, {"alone", 1, increments}, {"rows", writeClients, rows}} {
		if !b.wants(load.name) {
			continue
		}
		through := func(name string, write func(id, n int) error) side {
			return side{load.name + " " + name, func(t testserver.T, _ int) figures {
				return measureWrites(t, e, load.clients, b.duration/2, load.name != "rows", write)
			}}
		}
		sql, behind := through("mysql", load.writes[0]), through("behind", load.writes[1])
		medians := b.alternate(sql, behind)
		theirs, ours := medians[sql.name], medians[behind.name]
		rates := fmt.Sprintf("%.1fk/s, MySQL %.1fk/s", ours["k/s"], theirs["k/s"])
		switch load.name {
		case "increments":
			b.atLeast("Write-behind increments, 64 clients", rates, ours["k/s"]/theirs["k/s"], 4)
			b.atLeast("  fewer commits", fmt.Sprintf("%.0f writes each", ours["writes/commit"]), ours["writes/commit"]/theirs["writes/commit"], 100)
		case "rows":
			b.note("Write-behind rows, 64 clients", fmt.Sprintf("%s, %.0f writes a commit", rates, ours["writes/commit"]))
		default:
			b.note("Write-behind increments, one client", fmt.Sprintf("p99 %.2f ms, MySQL %.2f ms", ours["ms p99"], theirs["ms p99"]))
		}
	}
}

// measureWrites includes the last flush in its time. With adds, MySQL's stock must rise by one for each write.
func measureWrites(t testserver.T, e *harness.Env, clients int, duration time.Duration, adds bool, write func(id, n int) error) figures {
	totals := func() (stock, commits int) {
		testserver.Must(t, e.DB.QueryRow("SELECT SUM(stock) FROM items").Scan(&stock))
		testserver.Must(t, e.DB.QueryRow("SHOW GLOBAL STATUS LIKE 'Binlog_cache_use'").Scan(new(string), &commits))
		return stock, commits
	}
	stockBefore, commitsBefore := totals()
	latencies := make([][]float64, clients)
	var writers errgroup.Group
	began := time.Now()
	for i := range clients {
		writers.Go(func() error {
			random := rand.New(rand.NewPCG(uint64(i), uint64(commitsBefore)))
			ids := rand.NewZipf(random, writeSkew, 1, writeKeys-1)
			for sent := time.Now(); sent.Sub(began) < duration; sent = time.Now() {
				if err := write(1+int(ids.Uint64()), random.Int()); err != nil {
					return err
				}
				latencies[i] = append(latencies[i], time.Since(sent).Seconds()*1000)
			}
			return nil
		})
	}
	testserver.Must(t, writers.Wait())
	e.Run("buffer", "flush")
	took, all := time.Since(began), slices.Concat(latencies...)
	stock, commits := totals()
	if adds && stock-stockBefore != len(all) {
		t.Fatalf("MySQL has %d of %d increments", stock-stockBefore, len(all))
	}
	e.WantRight()
	return figures{
		"k/s": float64(len(all)) / took.Seconds() / 1000, "ms p99": quantile(all, 0.99), "writes/commit": float64(len(all)) / float64(commits-commitsBefore),
	}
}

// drainWrites inserts rows while MySQL is out of reach, so that no two writes merge, and then kills the daemon.
func drainWrites(b *bench) {
	writes := b.rows * 10 / 3
	e, client := deployWrites(b, 1)
	proxy := e.ProxyMySQL()
	e.Start()
	ctx := context.Background()
	testserver.Must(b, client.Set(ctx, "item:1", writeRow(1, 1), 0).Err())
	proxy.Retarget("")
	proxy.Cut()
	began, pipe := time.Now(), client.Pipeline()
	for id := 2; id <= writes; id++ {
		if pipe.Set(ctx, "item:"+strconv.Itoa(id), writeRow(id, id), 0); id%1000 == 0 || id == writes {
			_, err := pipe.Exec(ctx)
			testserver.Must(b, err)
		}
	}
	b.note("Write-behind with MySQL down", fmt.Sprintf("%d rows in %.1f s, %.0f MiB", writes, time.Since(began).Seconds(), e.PeakMemory()))
	e.Kill()
	proxy.Retarget(e.DB.Server.Addr)
	began = time.Now()
	e.Start()
	ready := time.Since(began)
	for e.Try("buffer", "flush", "--timeout", "10s").Code != 0 && time.Since(began) < 10*time.Minute {
		b.Logf("%s", e.Run("buffer", "status"))
	}
	drained := time.Since(began)
	if got := e.DB.Text(b, "SELECT SUM(stock) FROM items"); got != strconv.Itoa(writes) {
		b.Fatalf("MySQL has %s of %d rows", got, writes)
	}
	b.note("  after kill -9", fmt.Sprintf("ready in %.1f s, drained in %.1f s, %.0f MiB", ready.Seconds(), drained.Seconds(), e.PeakMemory()))
	e.WantRight()
}

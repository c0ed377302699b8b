package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/cache"
	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

const (
	libraryRows    = 10_000
	libraryCallers = 64
	readsPerSecond = "reads/s"
)

type typedItem struct {
	ID        int64
	SKU       string
	Title     string
	Price     string
	Stock     int
	Status    string
	Note      string
	UpdatedAt time.Time
}

// library compares typed reads, each decoded into a struct, with bare GETs, which decode nothing.
func library(b *bench) {
	db := newItems(b)
	eachItem(b, db, libraryRows, 100, insertItems)
	e := deployItems(b, db, "invalidate", false)
	e.Start()
	e.Wait()
	length := b.duration / 4
	pool := redis.NewClient(&redis.Options{Addr: e.RedisServer.Addr})
	defer pool.Close()
	bare := func(name string, callers int) side {
		return side{name, func(t testserver.T, _ int) figures {
			return readFor(t, length, callers, func(ctx context.Context, id int) error {
				return pool.Get(ctx, "item:"+strconv.Itoa(id)).Err()
			})
		}}
	}
	typed := func(name string, callers int, items *cache.Cache[typedItem]) side {
		return side{name, func(t testserver.T, _ int) figures {
			return readFor(t, length, callers, func(ctx context.Context, id int) error {
				row, err := items.Get(ctx, id)
				if err == nil && row.ID != int64(id) {
					err = fmt.Errorf("item %d came for %d", row.ID, id)
				}
				return err
			})
		}}
	}
	shared := openItems(b, e.Node)
	local := openItems(b, e.NewNode(`caches: {item: {local: {preload: "id > 0"}}}`))
	crowd := bare("go-redis", libraryCallers)
	for _, goal := range []struct {
		work          string
		side, against side
		ratio         float64
	}{
		{"Library, Redis hits, 64 goroutines", typed("redis", libraryCallers, shared), crowd, 3},
		{"Library, Redis hits, one caller", typed("alone", 1, shared), bare("go-redis-alone", 1), 0.9},
		{"Library, local hits", typed("local", libraryCallers, local), crowd, 100},
	} {
		if !b.wants(goal.side.name) {
			continue
		}
		medians := b.alternate(goal.against, goal.side)
		ours, theirs := medians[goal.side.name][readsPerSecond], medians[goal.against.name][readsPerSecond]
		b.atLeast(goal.work, fmt.Sprintf("%.0fk against %.0fk reads/s", ours/1000, theirs/1000), ours/theirs, goal.ratio)
	}
	e.WantPresent()
	if misses := shared.Stats().Misses; misses > 0 {
		b.Fatalf("%d reads were not hits", misses)
	}
}

func openItems(t testserver.T, node *harness.Node) *cache.Cache[typedItem] {
	client, err := cache.Open(context.Background(), node.ConfigFile())
	testserver.Must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	items, err := cache.For[typedItem](client, "item")
	testserver.Must(t, err)
	return items
}

// readFor has callers read random ids for a while.
func readFor(t testserver.T, length time.Duration, callers int, read func(ctx context.Context, id int) error) figures {
	var group errgroup.Group
	var reads atomic.Int64
	var over atomic.Bool
	began := time.Now()
	time.AfterFunc(length, func() { over.Store(true) })
	for range callers {
		group.Go(func() error {
			var n int64
			for ; !over.Load(); n++ {
				if err := read(context.Background(), 1+rand.N(libraryRows)); err != nil {
					return err
				}
			}
			reads.Add(n)
			return nil
		})
	}
	testserver.Must(t, group.Wait())
	return figures{readsPerSecond: float64(reads.Load()) / time.Since(began).Seconds()}
}

// coldMisses compares reads of keys that are not in Redis with SELECTs of the same rows, each read once.
func coldMisses(b *bench) {
	rows := b.rows / 6
	db := newItems(b)
	eachItem(b, db, rows, 100, insertItems)
	db.SetMaxIdleConns(libraryCallers)
	eachOnce := func(t testserver.T, read func(id int64) error) figures {
		var group errgroup.Group
		var last atomic.Int64
		began := time.Now()
		for range libraryCallers {
			group.Go(func() (err error) {
				for id := last.Add(1); id <= int64(rows) && err == nil; id = last.Add(1) {
					err = read(id)
				}
				return err
			})
		}
		testserver.Must(t, group.Wait())
		return figures{readsPerSecond: float64(rows) / time.Since(began).Seconds()}
	}
	medians := b.alternate(
		side{"mysql", func(t testserver.T, _ int) figures {
			return eachOnce(t, func(id int64) error {
				var r item
				return db.QueryRow(fmt.Sprint("SELECT * FROM items WHERE id = ", id)).Scan(&r.ID, &r.SKU, &r.Title, &r.Price, &r.Stock, &r.Status, &r.Note, &r.UpdatedAt)
			})
		}},
		side{"library", func(t testserver.T, _ int) figures {
			e := deployItems(t, db, "invalidate", false)
			e.Start()
			e.Wait()
			items := openItems(t, e.Node)
			defer e.WantPresent()
			return eachOnce(t, func(id int64) error {
				_, err := items.Get(context.Background(), id)
				return err
			})
		}})
	ours, theirs := medians["library"][readsPerSecond], medians["mysql"][readsPerSecond]
	fmt.Fprintf(b.results, "Library, cold misses, 64 goroutines\t%.0fk against %.0fk SELECTs/s\t%.2f×\t\t\n", ours/1000, theirs/1000, ours/theirs)
}

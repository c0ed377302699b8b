package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

// hugeTransaction passes one transaction of 5 million rows, at the default -rows, through a running daemon.
func hugeTransaction(b *bench) {
	rows := b.rows * 50 / 3
	db := newItems(b)
	db.Run(b, numbersTable(rows/1000+1000)+"; CREATE TABLE t (n INT PRIMARY KEY, note VARCHAR(40))")
	deployments := map[string]*harness.Env{}
	for _, route := range []string{"direct", "kafka"} {
		if b.wants(route) {
			e := harness.New(b, harness.Setup{DB: db, Kafka: route == "kafka", Caches: `row: {table: t, key: "row:{n}"}`})
			if route == "kafka" {
				e.Configure("kafka: {partitions: null}")
			}
			e.Start()
			e.Wait()
			e.Stop()
			deployments[route] = e
		}
	}
	db.Run(b, fmt.Sprintf("INSERT INTO t SELECT STRAIGHT_JOIN (a.n - 1) * 1000 + b.n, 'a note of some length' FROM numbers a, numbers b WHERE a.n <= %d AND b.n <= 1000", rows/1000))
	for route, e := range deployments {
		last := fmt.Sprint("row:", rows/1000*1000)
		testserver.Must(b, e.Redis.MSet(context.Background(), "row:1", "stale", last, "stale").Err())
		began := time.Now()
		e.Launch()
		e.Run("wait", "--timeout", "10m")
		took := time.Since(began)
		if left := e.Keys("row:*"); len(left) > 0 || len(e.Resyncs()) > 0 {
			b.Fatalf("stale keys %v, or resyncs %v", left, e.Resyncs())
		}
		b.atMost("Peak memory, one huge transaction, "+route, fmt.Sprintf("%d rows in %.1f s", rows, took.Seconds()), e.PeakMemory(), 128, " MiB")
		e.Stop()
	}
}

// idle measures the CPU that a daemon takes while nothing changes.
func idle(b *bench) {
	db := newItems(b)
	db.Run(b, insertItems(1, 100))
	for _, route := range []string{"direct", "kafka"} {
		if !b.wants(route) {
			continue
		}
		e := deployItems(b, db, "rewrite", route == "kafka")
		e.Start()
		e.Wait()
		before := cpuTime(b, e.Process.PID())
		time.Sleep(2 * b.duration)
		b.atMost("An idle daemon's share of a core, "+route, "", 100*(cpuTime(b, e.Process.PID())-before).Seconds()/(2*b.duration).Seconds(), 1, "%")
		e.Stop()
	}
}

// cpuTime adds up what Linux's scheduler has counted for a process's threads.
func cpuTime(t testserver.T, pid int) (total time.Duration) {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	testserver.Must(t, err)
	for _, thread := range threads {
		stat, err := os.ReadFile(thread)
		testserver.Must(t, err)
		var running time.Duration
		_, err = fmt.Sscan(string(stat), &running)
		testserver.Must(t, err)
		total += running
	}
	return total
}

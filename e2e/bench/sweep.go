package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

const (
	sweepGoal     = 15  // seconds for a million keys
	sweepMemory   = 128 // MiB
	probeInterval = 5 * time.Millisecond
)

// sweepKeys times what goes through every key of a cache. Setting it up takes longer than running it, so each side runs once.
func sweepKeys(b *bench) {
	keys := b.rows * 10 / 3
	db := newItems(b)
	db.Run(b, "CREATE TABLE probes (id INT PRIMARY KEY, n INT); INSERT INTO probes VALUES (1, 0)")
	e := deployItems(b, db, "rewrite", false)
	e.Configure(`caches: {probe: {table: probes, key: "probe:{id}", mode: rewrite}}`)
	e.Start()
	wait := func() { e.Run("wait", "--timeout", "10m") }
	eachItem(b, db, keys, 1000, insertItems)
	wait()
	e.Stop() // so that the peak of memory is the sweep's

	for _, s := range []struct {
		side, work string
		run        func()
	}{
		{"verify", "verify", func() { e.Run("verify", "item") }},
		{"right", "Resync, no key differs", func() {
			db.Session(b).Run(b, "SET binlog_format = STATEMENT; UPDATE items SET stock = stock WHERE id = 1; SET binlog_format = ROW")
			wait()
			e.AwaitLog("resync done", "cache=item")
		}},
		{"different", "Resync, every key differs and is reloaded", func() {
			db.Run(b, "ALTER TABLE items DROP COLUMN status")
			wait()
		}},
	} {
		if !b.wants(s.side) {
			continue
		}
		e.Start()
		wait()
		_, quiet := besideChanges(b, e, func() { time.Sleep(time.Second) })
		took, lags := besideChanges(b, e, s.run)
		measured := fmt.Sprintf("%d keys in %.1f s; other changes: p50 %.1f ms, p99 %.1f ms (before: %.1f, %.1f)",
			keys, took.Seconds(), quantile(lags, 0.5), quantile(lags, 0.99), quantile(quiet, 0.5), quantile(quiet, 0.99))
		b.atMost(s.work+", per million keys", measured, took.Seconds()*1e6/float64(keys), sweepGoal, " s")
		if s.side != "verify" {
			b.atMost(s.work+", peak memory", "the daemon", e.PeakMemory(), sweepMemory, " MiB")
		}
		e.Stop()
	}
	e.Start()
	e.WantPresent("item")
}

// besideChanges times work, and meanwhile how many milliseconds changes to another cache take to reach Redis.
func besideChanges(t testserver.T, e *harness.Env, work func()) (took time.Duration, lags []float64) {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	var prober errgroup.Group
	prober.Go(func() error {
		for ; len(lags) == 0 || ctx.Err() == nil; time.Sleep(probeInterval) {
			lag, err := probeLag(e)
			if err != nil {
				return err
			}
			lags = append(lags, lag.Seconds()*1000)
		}
		return nil
	})
	began := time.Now()
	work()
	took = time.Since(began)
	stop()
	testserver.Must(t, prober.Wait())
	return took, lags
}

func probeLag(e *harness.Env) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(context.Background(), testserver.Patience)
	defer cancel()
	n := strconv.Itoa(int(time.Now().UnixMicro() % 1e9))
	if _, err := e.DB.ExecContext(ctx, "UPDATE probes SET n = "+n); err != nil {
		return 0, err
	}
	committed := time.Now()
	for ctx.Err() == nil && e.Redis.Get(ctx, "probe:1").Val() != `{"id":1,"n":`+n+`}` {
		time.Sleep(200 * time.Microsecond)
	}
	return time.Since(committed), ctx.Err()
}

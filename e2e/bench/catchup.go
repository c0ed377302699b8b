package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

const (
	changeRate = "k changes/s"
	peakMemory = "MiB"
)

// catchUpGoal is one way to run the daemon, and the multiple of the baseline's rate that it should reach.
type catchUpGoal struct {
	side, work, mode string
	kafka            bool
	times            float64
}

func catchUpLarge(b *bench) {
	catchUp(b, 100,
		catchUpGoal{"direct", "Catch-up, rewrite, in process", "rewrite", false, 2},
		catchUpGoal{"kafka", "Catch-up, rewrite, through Kafka", "rewrite", true, 1},
		catchUpGoal{"invalidate", "Catch-up, invalidate, in process", "invalidate", false, 3})
}

func catchUpSingle(b *bench) {
	catchUp(b, 1, catchUpGoal{"direct", "Catch-up, rewrite, one row a transaction", "rewrite", false, 2})
}

// catchUp times a backlog of an insert and then an update of each row. The backlog is written once: every run has
// a deployment of its own, which was started and stopped beforehand, and so finds all of it waiting.
func catchUp(b *bench, transactionSize int, goals ...catchUpGoal) {
	db := newItems(b)
	goals = slices.DeleteFunc(goals, func(goal catchUpGoal) bool { return !b.wants(goal.side) })
	sides := []side{baselineSide(b, db)}
	for _, goal := range goals {
		var deployments []*harness.Env
		for range b.rounds {
			e := deployItems(b, db, goal.mode, goal.kafka)
			e.Start()
			e.Wait()
			e.Stop()
			deployments = append(deployments, e)
		}
		sides = append(sides, side{goal.side, func(_ testserver.T, round int) figures {
			return runCatchUp(b, deployments[round], goal.mode)
		}})
	}
	writeBacklog(b, db, transactionSize)

	medians := b.alternate(sides...)
	base := medians["baseline"][changeRate]
	for _, goal := range goals {
		measured := medians[goal.side]
		rate := measured[changeRate]
		b.atLeast(goal.work, fmt.Sprintf("%.0fk changes/s, baseline %.0fk", rate, base), rate/base, goal.times)
		b.atMost("  its peak memory", "", measured[peakMemory], 128, " MiB")
	}
}

func writeBacklog(b *bench, db *testserver.Database, transactionSize int) {
	b.Logf("%s: writing %d changes", b.name, 2*b.rows)
	eachItem(b, db, b.rows, transactionSize, insertItems)
	eachItem(b, db, b.rows, transactionSize, updateItems)
}

// baselineSide runs the baseline over the backlog that writeBacklog has left in db.
func baselineSide(b *bench, db *testserver.Database) side {
	return side{"baseline", func(t testserver.T, _ int) figures {
		e := deployItems(t, db, "rewrite", false)
		began := time.Now()
		testserver.Must(t, baseline(db, e.Redis, 2*b.rows))
		measured := catchUpFigures(b, e, time.Since(began))
		if c := e.Compare(); c.Right != b.rows {
			t.Fatalf("the baseline left Redis wrong: %v", c)
		}
		return measured
	}}
}

// runCatchUp times the daemon from its launch until `cachesync wait` returns. check is a command that must then succeed, if any.
func runCatchUp(b *bench, e *harness.Env, mode string, check ...string) figures {
	ctx, want := context.Background(), b.rows
	if mode == "invalidate" { // Every row has a stale key to delete.
		testserver.Must(b, e.Redis.Do(ctx, "debug", "populate", b.rows+1, "item", 220).Err())
		testserver.Must(b, e.Redis.Del(ctx, "item:0").Err())
		want = 0
	}
	idle := redisCPU(b, e)
	began := time.Now()
	e.Launch()
	e.Wait()
	measured := catchUpFigures(b, e, time.Since(began))
	measured[redisTime] -= idle
	measured[peakMemory] = e.PeakMemory()
	if check != nil {
		e.Run(check...)
	}
	e.Stop()
	measured["s daemon CPU"] = cpuSeconds(e.Process.Wait(b))

	if c := e.Compare(); c.Right != want || len(c.Wrong)+len(c.Orphans) > 0 {
		b.Fatalf("Redis is wrong: %v", c)
	}
	if len(e.Resyncs()) > 0 {
		b.Fatalf("the daemon resynced, so this was no catch-up")
	}
	e.RedisServer.Kill(b)
	if e.Kafka != nil && e.Kafka.Server != nil {
		e.Kafka.Kill(b)
		measured["s broker CPU"] = cpuSeconds(e.Kafka.Wait(b))
	}
	return measured
}

func cpuSeconds(ended *os.ProcessState) float64 {
	return (ended.UserTime() + ended.SystemTime()).Seconds()
}

const redisTime = "s Redis CPU"

func catchUpFigures(b *bench, e *harness.Env, took time.Duration) figures {
	return figures{changeRate: float64(2*b.rows) / took.Seconds() / 1000, redisTime: redisCPU(b, e)}
}

func redisCPU(t testserver.T, e *harness.Env) (seconds float64) {
	servers := []*testserver.Redis{e.RedisServer}
	if e.Cluster != nil {
		servers = e.Cluster.Nodes
	}
	for _, server := range servers {
		seconds += cpuTime(t, server.PID()).Seconds()
	}
	return seconds
}

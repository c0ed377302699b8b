package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/internal/testserver"
)

const (
	lagInterval = time.Millisecond // between commits
	lagWarmUp   = 500              // commits that are not counted
	lagWriters  = 8                // enough that a slow commit does not delay the next ones
)

// lag measures from MySQL's acknowledgement of a commit until a subscriber hears that Redis has the key.
// MySQL is durable.
func lag(b *bench) {
	routes := []struct {
		side, work string
		goal       float64
	}{
		{"direct", "Commit to Redis, p99, in process", 2},
		{"kafka", "Commit to Redis, p99, through Kafka", 5},
		{"relay", "  the same by a bare relay", 5},
	}
	var sides []side
	for _, route := range routes {
		if b.wants(route.side) {
			sides = append(sides, side{route.side, func(t testserver.T, _ int) figures {
				return runLag(t, route.side, lagWarmUp+int(b.duration/lagInterval))
			}})
		}
	}
	medians := b.alternate(sides...)
	for _, route := range routes {
		if m, ran := medians[route.side]; ran {
			b.atMost(route.work, fmt.Sprintf("p50 %.2f ms at %.0f commits/s", m["ms p50"], m["commits/s"]), m["ms p99"], route.goal, " ms")
		}
	}
}

func runLag(t testserver.T, route string, commits int) figures {
	db := newItems(t, testserver.Durable...)
	e := deployItems(t, db, "rewrite", route != "direct")
	if route == "relay" {
		startRelay(t, e, commits)
	} else {
		e.Start()
		e.Wait()
	}

	ctx, cancel := context.WithTimeout(context.Background(), time.Duration(commits)*lagInterval+testserver.Patience)
	defer cancel()
	testserver.Must(t, e.Redis.ConfigSet(ctx, "notify-keyspace-events", "E$").Err())
	stores := e.Redis.Subscribe(ctx, "__keyevent@0__:set")
	defer stores.Close()
	_, err := stores.Receive(ctx)
	testserver.Must(t, err)

	committed, arrived := make([]time.Time, commits), make([]time.Time, commits)
	work, ctx := errgroup.WithContext(ctx)
	work.Go(func() error { return recordArrivals(ctx, stores, arrived) })
	began := time.Now()
	for writer := range lagWriters {
		work.Go(func() error {
			for id := writer; id < commits; id += lagWriters {
				time.Sleep(time.Until(began.Add(time.Duration(id) * lagInterval)))
				if _, err := db.Exec(insertItems(id, id)); err != nil {
					return err
				}
				committed[id] = time.Now()
			}
			return nil
		})
	}
	testserver.Must(t, work.Wait())
	if route != "relay" { // which keeps nothing that `wait` could read
		e.Wait()
	}
	if c := e.Compare(); c.Right != commits {
		t.Fatalf("Redis is wrong: %v", c)
	}

	var lags []float64
	for id := lagWarmUp; id < commits; id++ {
		lags = append(lags, arrived[id].Sub(committed[id]).Seconds()*1000)
	}
	return figures{
		"ms p50": quantile(lags, 0.5), "ms p99": quantile(lags, 0.99), "ms worst": quantile(lags, 1),
		"commits/s": float64(commits-1) / committed[commits-1].Sub(began).Seconds(),
	}
}

// recordArrivals notes when each item is first stored.
func recordArrivals(ctx context.Context, stores *redis.PubSub, arrived []time.Time) error {
	for left := len(arrived); left > 0; {
		message, err := stores.ReceiveMessage(ctx)
		if err != nil {
			return err
		}
		if id, err := strconv.Atoi(strings.TrimPrefix(message.Payload, "item:")); err == nil && arrived[id].IsZero() {
			arrived[id] = time.Now()
			left--
		}
	}
	return nil
}

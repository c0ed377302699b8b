package main

import (
	"encoding/csv"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/cachesync/cachesync/internal/testserver"
)

const gatewayKeys = 10_000

// gatewayHits has redis-benchmark read the same keys from a gateway's local tier and from Redis.
func gatewayHits(b *bench) {
	db := newItems(b)
	eachItem(b, db, gatewayKeys, 100, insertItems)
	// redis-benchmark's random numbers start at 0, and have twelve digits.
	db.Run(b, "UPDATE items SET sku = LPAD(id - 1, 12, '0'); ALTER TABLE items ADD UNIQUE (sku)")
	e, addr := deployItems(b, db, "invalidate", false), testserver.FreeAddr(b)
	e.Configure(`{gateway: {listen: "` + addr + `"}, caches: {item: {key: "item:{sku}", local: {size: 64MiB, preload: "id > 0"}}}}`)
	e.Start()
	e.Wait()
	redisBenchmark(b, addr, 16, 20*gatewayKeys)
	e.WantPresent()

	for _, load := range []struct {
		side            string
		depth, requests int
	}{{"single", 1, 150_000}, {"pipelined", 16, 2_000_000}} {
		if !b.wants(load.side) {
			continue
		}
		against := func(name, addr string, pid int) side {
			return side{load.side + " " + name, func(t testserver.T, _ int) figures {
				before := cpuTime(t, pid)
				measured := redisBenchmark(t, addr, load.depth, load.requests)
				measured["µs server CPU"] = 1e6 * (cpuTime(t, pid) - before).Seconds() / float64(load.requests)
				return measured
			}}
		}
		ours, theirs := against("gateway", addr, e.Process.PID()), against("redis", e.RedisServer.Addr, e.RedisServer.PID())
		medians := b.alternate(theirs, ours)
		rate, baseline := medians[ours.name]["k/s"], medians[theirs.name]["k/s"]
		b.atLeast(fmt.Sprint("Gateway, local hits, -P ", load.depth), fmt.Sprintf("%.0fk/s, Redis %.0fk/s", rate, baseline), rate/baseline, 0.8)
	}
	e.WantPresent()
}

// redisBenchmark fails if any reply is an error.
func redisBenchmark(t testserver.T, addr string, depth, requests int) figures {
	output := testserver.Output(t, exec.Command("redis-benchmark", "-p", testserver.Port(addr), "--csv", "-r", strconv.Itoa(gatewayKeys),
		"-P", strconv.Itoa(depth), "-n", strconv.Itoa(requests), "GET", "item:__rand_int__"))
	rows, err := csv.NewReader(strings.NewReader(output)).ReadAll()
	if err != nil || len(rows) != 2 {
		t.Fatalf("redis-benchmark: %v\n%s", err, output)
	}
	column := func(name string) float64 {
		value, err := strconv.ParseFloat(rows[1][slices.Index(rows[0], name)], 64)
		testserver.Must(t, err)
		return value
	}
	return figures{"k/s": column("rps") / 1000, "ms p99": column("p99_latency_ms")}
}

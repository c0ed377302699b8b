package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/filters"
	"github.com/cachesync/cachesync/internal/testserver"
)

const defaultErrorRate = 0.001

// filterLayouts measures in memory. Redis holds the same bytes.
func filterLayouts(b *bench) {
	const probes = 3_000_000
	hash := func(id int) filters.Hash { return filters.HashOf("item:" + strconv.Itoa(id)) }
	for _, kind := range []filters.Kind{filters.Bloom, filters.Cuckoo} {
		for _, keys := range []int{100_000, 10_000_000} {
			table := filters.NewTable(filters.NewLayout(kind, defaultErrorRate, uint64(keys), 1))
			passing := func(first, count int) (passed int) {
				for id := first; id < first+count; id++ {
					if table.MayHold(hash(id)) {
						passed++
					}
				}
				return passed
			}
			for id := range keys {
				table.Add(hash(id))
			}
			if passed := passing(0, keys); passed != keys {
				b.Fatalf("a %s filter denies %d of its keys", kind, keys-passed)
			}
			b.atMost(fmt.Sprintf("Error rate, %s full with %d keys, in memory", kind, keys),
				fmt.Sprintf("%.1f bits a key", 8*float64(table.Layout.Size())/float64(keys)),
				1000*float64(passing(keys, probes))/probes, 1000*defaultErrorRate, "‰")
		}
	}
}

// catchUpFiltered is the catch-up of a table that already has twice the backlog's rows, so that its filter has room for them.
func catchUpFiltered(b *bench) {
	db := newItems(b)
	eachItem(b, db, 2*b.rows, 2000, func(first, last int) string {
		statement := []byte("INSERT INTO items (id) VALUES ")
		for id := first; id <= last; id++ {
			statement = fmt.Appendf(statement, "(%d),", -id)
		}
		return string(statement[:len(statement)-1])
	})
	var sides []side
	for _, kind := range []string{"none", "bloom", "cuckoo"} {
		if kind != "none" && !b.wants(kind) {
			continue
		}
		var deployments []*harness.Env
		for range b.rounds {
			e := deployItems(b, db, "rewrite", false)
			if kind != "none" {
				e.Configure("caches: {item: {filter: " + kind + "}}")
			}
			began := time.Now()
			e.Start()
			if e.Wait(); kind != "none" {
				e.AwaitLog("filter built")
				b.Logf("%s: a %s filter of %d rows served %s after the launch", b.name, kind, 2*b.rows, time.Since(began).Round(10*time.Millisecond))
			}
			e.Stop()
			deployments = append(deployments, e)
		}
		sides = append(sides, side{kind, func(_ testserver.T, round int) figures {
			if kind == "none" {
				return runCatchUp(b, deployments[round], "rewrite")
			}
			return runCatchUp(b, deployments[round], "rewrite", "filter", "check", "item")
		}})
	}
	writeBacklog(b, db, 100)

	medians := b.alternate(sides...)
	base := medians["none"][changeRate]
	for _, s := range sides[1:] {
		rate := medians[s.name][changeRate]
		fmt.Fprintf(b.results, "Catch-up, rewrite, with a %s filter\t%.0fk changes/s, %.0fk without\t%.2f×\t\t\n", s.name, rate, base, rate/base)
	}
}

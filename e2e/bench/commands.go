package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/cachesync/cachesync/e2e/harness"
)

// commands times each command that ends by itself, on tables of one row, so that what counts is its fixed cost.
func commands(b *bench) {
	lines := []string{
		"--version", "wait", "status", "doctor", "get t0:1", "verify", "warm t0", "evict t0 --yes",
		"checkpoint show", "checkpoint history", "filter stats t0", "filter check t0", "buffer status",
	}
	results := map[string][]string{}
	for _, caches := range []int{1, 50, 500} {
		db := newItems(b)
		db.Run(b, repeated(caches, "CREATE TABLE t$i (n INT PRIMARY KEY, v INT); INSERT INTO t$i VALUES (1, 1)", ";"))
		e := harness.New(b, harness.Setup{DB: db, Gateway: true, Caches: repeated(caches, `t$i: {table: t$i, key: "t$i:{n}"}`, "\n")})
		e.Configure("caches: {t0: {filter: bloom, write: behind}}")
		launched := time.Now()
		e.Start()
		results["run"] = append(results["run"], fmt.Sprint(time.Since(launched).Milliseconds()))
		e.Run("filter", "rebuild", "t0")
		for _, line := range lines {
			times := make([]float64, b.rounds)
			for i := range times {
				e.Wait()
				began := time.Now()
				e.Run(strings.Fields(line)...)
				times[i] = time.Since(began).Seconds() * 1000
			}
			results[line] = append(results[line], fmt.Sprintf("%.0f", quantile(times, 0.5)))
		}
		e.Stop()
	}
	for _, line := range append(lines, "run") {
		b.note("cachesync "+line, strings.Join(results[line], ", ")+" ms with 1, 50 and 500 caches")
	}
}

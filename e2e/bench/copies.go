package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

// hotCopies reads one key of a three-master cluster, and asks each master how many reads it answered.
func hotCopies(b *bench) {
	db := newItems(b)
	db.Run(b, insertItems(1, 1))
	for _, hot := range []string{"true", "{copies: 2}"} {
		testserver.Must(b, testserver.Run(func(t testserver.T) {
			e := harness.New(t, harness.Setup{DB: db, Masters: 3, Caches: `item: {table: items, key: "item:{id}", hot: ` + hot + `}`})
			e.Start()
			e.Wait()
			items := openItems(t, e.Node)
			rate := readFor(t, b.duration/2, libraryCallers, func(ctx context.Context, _ int) error {
				_, err := items.Get(ctx, 1)
				return err
			})[readsPerSecond]
			e.WantPresent()
			var hits []float64
			var total float64
			for _, node := range e.Cluster.Nodes {
				n, err := strconv.ParseFloat(node.Client.InfoMap(context.Background(), "stats").Item("Stats", "keyspace_hits"), 64)
				testserver.Must(t, err)
				hits, total = append(hits, n), total+n
			}
			var shares []string
			for _, n := range hits {
				shares = append(shares, fmt.Sprintf("%.0f%%", 100*n/total))
			}
			fmt.Fprintf(b.results, "A hot key on 3 masters, hot: %s\t%s of %.0fk reads/s\t\t\t\n",
				hot, strings.Join(shares, ", "), rate/1000)
		}))
	}
}

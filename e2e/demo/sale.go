package main

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/internal/write"
)

// flashSale fails unless exactly the stock is sold.
func (d *demo) flashSale() {
	const stock, buyers = 1000, 64
	d.say("\nA flash sale: %d buyers at once. Each sale is answered once it is on disk, and reaches MySQL merged.", buyers)
	d.sql("INSERT INTO deals VALUES (1, 'Golden kettle', 1000)")
	d.say("  gateway> HINCRBY deal:1 stock -1      (until it is refused)")
	ctx, client := context.Background(), redis.NewClient(&redis.Options{Addr: d.Gateway, PoolSize: buyers, MaxRetries: -1, ReadTimeout: testserver.Patience})
	defer client.Close()
	var sold atomic.Int64
	var crowd errgroup.Group
	began := time.Now()
	for range buyers {
		crowd.Go(func() error {
			for {
				if err := client.HIncrBy(ctx, "deal:1", "stock", -1).Err(); err != nil {
					return err
				}
				sold.Add(1)
			}
		})
	}
	refusal := crowd.Wait()
	took := time.Since(began).Round(time.Millisecond)
	var buffer write.Status
	d.JSON(&buffer, "buffer", "flush")
	left := d.DB.Text(d.t, "SELECT stock FROM deals")
	if sold.Load() != stock || left != "0" || !strings.Contains(refusal.Error(), write.ErrBelowMin.Error()) {
		d.t.Fatalf("sold %d of %d, MySQL has %s left, and the sale ended with %v", sold.Load(), stock, left, refusal)
	}
	d.say("      %v", refusal)
	d.say("      Sold %d in %s. MySQL has %s left; its commits: %d.", sold.Load(), took, left, buffer.Commits)
}

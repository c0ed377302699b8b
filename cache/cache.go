// Package cache reads MySQL rows through Redis, as a cachesync daemon keeps it.
//
//	c, err := cache.Open(ctx, "cachesync.yaml")
//	users, err := cache.For[User](c, "user")
//	u, err := users.Get(ctx, 42)
//
// A read tries the local tier, then Redis, then MySQL. Misses are shared among
// goroutines and processes, batched, and held under the load limit. Nothing older
// than max_staleness is returned, even with the daemon dead, and with Redis down
// reads go to MySQL under the same limit.
package cache

import (
	"context"
	"errors"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/reader"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/internal/write"
	"github.com/cachesync/cachesync/sink"
)

var (
	// ErrNotFound says that no row has the key. A loader returns it to have that remembered.
	ErrNotFound = write.ErrNoRow

	// ErrBusy says that a read waited mysql.load_wait for its turn, or for another's
	// load, in vain. The row may well exist.
	ErrBusy = source.ErrBusy
)

// Client is a program's way to the caches of one configuration. Open one and share
// it: the load limit and the local tiers are its own. It is safe for concurrent use.
type Client struct {
	config *config.Config
	source *source.Source
	sink   *sink.Sink
	reader *reader.Reader
	writes *write.Router
}

// Open reads the daemon's configuration file, and fills the local tiers that have
// `preload`. It fails if Redis refuses the credentials, but not if Redis is down.
func Open(ctx context.Context, path string) (*Client, error) {
	cfg, err := config.Load(path, config.UseMySQL|config.UseRedis)
	if err != nil {
		return nil, err
	}
	c := &Client{config: cfg}
	if c.source, err = source.Open(cfg.MySQL); err != nil {
		return nil, err
	}
	c.sink = sink.Open(cfg.Name, cfg.Redis)
	c.reader = reader.Open(cfg, c.source, c.sink)
	c.writes = write.NewRouter(cfg, c.source, c.sink)
	c.writes.Intercept(c.reader)
	if err = c.reader.CatchUp(ctx); err == nil {
		if problem := c.reader.Problem(); sink.IsRefused(problem) {
			err = problem
		} else {
			err = c.reader.Preload(ctx)
		}
	}
	if err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

// Wait returns once this client's reads reflect every transaction that was committed
// before the call. It waits for as long as the daemon is away, so give it a deadline.
func (c *Client) Wait(ctx context.Context) error { return c.reader.Wait(ctx) }

// Close fails the reads that are under way, and closes the connections.
func (c *Client) Close() error {
	c.reader.Close()
	c.writes.Close()
	return errors.Join(c.source.Close(), c.sink.Close())
}

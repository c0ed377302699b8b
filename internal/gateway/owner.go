package gateway

import (
	"fmt"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/reader"
	"github.com/cachesync/cachesync/internal/resp"
	"github.com/cachesync/cachesync/internal/write"
)

// ownerCommands are what other gateways and the library send to the owner of the write buffer.
func ownerCommands() []command {
	return []command{
		{name: write.OwnerWrite, arity: -5, begin: (*client).beginForwarded},
		{name: write.OwnerRead, arity: -3, run: (*client).readForwarded},
		{name: write.OwnerFlush, arity: 1, run: func(c *client, _ [][]byte) error { return c.flush(c.Writes.Local().Flush) }},
	}
}

// behind returns a write-behind cache. Keys must be its own, as the buffer tells rows by key alone.
func (c *client) behind(name []byte, keys ...string) (*reader.Cache, error) {
	cache := c.Reader.Cache(string(name))
	if cache == nil || cache.Config.Write != config.Behind {
		return nil, write.Unavailable(fmt.Errorf("the write buffer's owner has no write-behind cache %s: restart it with the same configuration", quoted(name)))
	}
	for _, key := range keys {
		if other, _ := c.Reader.CacheOf(c.ctx, key); other != nil && other != cache {
			return nil, fmt.Errorf("%w: the write buffer's owner has key %s in cache %s", write.ErrInvalid, quoted(key), other.Config.Name)
		}
	}
	return cache, nil
}

func (c *client) beginForwarded(args [][]byte) (finish func() error) {
	request := write.Request{ID: string(args[2]), Command: write.Command(args[3]), Key: string(args[4]), Args: texts(args[5:])}
	cache, err := c.behind(args[1], request.Key)
	if err != nil {
		return failing(err)
	}
	request.Cache = cache.Config
	result := c.queue(request, true)
	return func() error { return c.replyTo(result(), false) }
}

func (c *client) readForwarded(args [][]byte) error {
	keys := texts(args[2:])
	if len(keys) > write.MostForwardedKeys {
		return resp.ErrNoRoom
	}
	cache, err := c.behind(args[1], keys...)
	if err != nil {
		return err
	}
	values, err := c.Writes.Local().Read(c.ctx, cache.Config, keys, cache.ReadThrough)
	if err != nil {
		return err
	}
	c.out.Array(len(values))
	for _, value := range values {
		c.out.Array(1 + len(value.Items))
		c.out.Bulk(value.JSON)
		c.bulks(value.Items)
	}
	return nil
}

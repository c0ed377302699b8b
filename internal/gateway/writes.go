package gateway

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cachesync/cachesync/internal/reader"
)

// writeCommands change what a key holds.
func writeCommands() []command {
	return []command{
		{name: "del", arity: -2, keys: allArgs, run: (*client).evict},
		{name: "unlink", arity: -2, keys: allArgs, run: (*client).evict},
		{name: "set", arity: -3, keys: firstArg, begin: (*client).refuseWrite},
		{name: "hset", arity: -4, keys: firstArg, begin: (*client).refuseWrite},
		{name: "hincrby", arity: 4, keys: firstArg, begin: (*client).refuseWrite},
		{name: "cs.once", arity: -4, run: (*client).refuseWrites},
		{name: "cs.flush", arity: 1, run: (*client).refuseWrites},
	}
}

// evict evicts nothing if it refuses a key. It answers how many keys it was given, since it does not look
// whether they were cached.
func (c *client) evict(args [][]byte) error {
	byCache := map[*reader.Cache][]string{}
	for _, arg := range args[1:] {
		key := string(arg)
		cache, err := c.cacheOf(key)
		if err != nil {
			return err
		}
		byCache[cache] = append(byCache[cache], key)
	}
	for cache, keys := range byCache {
		for some := range slices.Chunk(keys, windowKeys) {
			if err := cache.Evict(c.ctx, some...); err != nil {
				return err
			}
		}
	}
	c.out.Int(int64(len(args) - 1))
	return nil
}

func (c *client) refuseWrite(args [][]byte) (finish func() error) {
	cache, err := c.cacheOf(string(args[1]))
	if err == nil {
		err = fmt.Errorf("cache %s has no `write:`: change the row in MySQL, and the cache follows", cache.Config.Name)
	}
	return func() error { return err }
}

func (c *client) refuseWrites([][]byte) error { return errors.New("no cache has `write:`") }

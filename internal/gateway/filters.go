package gateway

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/cachesync/cachesync/internal/reader"
)

// filterCommands are RedisBloom's lookups. The filter is a cache's name and each item one
// of its keys. Either family asks whichever kind of filter the cache has.
func filterCommands() []command {
	return []command{
		{name: "bf.exists", arity: 3, together: (*client).askFilters},
		{name: "cf.exists", arity: 3, together: (*client).askFilters},
		{name: "bf.mexists", arity: -3, together: (*client).askFilters},
		{name: "cf.mexists", arity: -3, together: (*client).askFilters},
	}
}

// askFilters asks each filter once, so that a pipeline's denials are confirmed together.
func (c *client) askFilters(calls []call) {
	caches, refusals := make([]*reader.Cache, len(calls)), make([]error, len(calls))
	keys := map[*reader.Cache][]string{}
	for i, call := range calls {
		var items []string
		if caches[i], items, refusals[i] = c.filterItems(call.args); refusals[i] == nil {
			keys[caches[i]] = append(keys[caches[i]], items...)
		}
	}
	answers, failures := map[*reader.Cache][]bool{}, map[*reader.Cache]error{}
	for cache := range keys {
		answers[cache], failures[cache] = cache.MayExist(c.ctx, keys[cache])
	}
	for i, call := range calls {
		cache, count := caches[i], len(call.args)-2
		if err := cmp.Or(refusals[i], failures[cache]); err != nil {
			c.fail(err)
			continue
		}
		if call.cmd.arity < 0 {
			c.out.Array(count)
		}
		for _, mayExist := range answers[cache][:count] {
			if mayExist {
				c.out.Int(1)
			} else {
				c.out.Int(0)
			}
		}
		answers[cache] = answers[cache][count:]
	}
}

// filterItems refuses an item that is not the cache's key, such as a bare id: to deny it would look like an answer.
func (c *client) filterItems(args [][]byte) (cache *reader.Cache, keys []string, err error) {
	switch cache = c.Reader.Cache(string(args[1])); {
	case cache == nil:
		return nil, nil, fmt.Errorf("no cache is named %s: a filter goes by its cache's name", quoted(args[1]))
	case cache.Config.Filter == nil:
		return nil, nil, fmt.Errorf("cache %s has no filter: give it `filter: bloom`", cache.Config.Name)
	}
	template, _ := cache.Config.Template() // the configuration is valid
	for _, arg := range args[2:] {
		key := string(arg)
		if !strings.HasPrefix(key, template.Prefix()) {
			return nil, nil, fmt.Errorf("item %s is not a key of cache %s, whose keys look like %s", quoted(key), cache.Config.Name, cache.Config.Key)
		}
		keys = append(keys, key)
	}
	return cache, keys, nil
}

package gateway

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// redisVersion is what clients are told, since they choose their commands by it.
const redisVersion = "7.0.0"

// serverCommands describe the gateway, to clients that ask before they begin and to people.
func serverCommands() []command {
	return []command{
		{name: "info", arity: -1, run: (*client).info},
		{name: "command", arity: -1, run: (*client).describeCommands},
		{name: "config", arity: -2, run: (*client).settings},
	}
}

func (c *client) info(args [][]byte) error {
	var text strings.Builder
	section := func(title, format string, values ...any) {
		names := []string{strings.ToLower(title), "all", "default", "everything"}
		if len(args) == 1 || slices.ContainsFunc(args[1:], func(arg []byte) bool { return slices.Contains(names, word(arg)) }) {
			fmt.Fprintf(&text, "# "+title+"\n"+format+"\n", values...)
		}
	}
	var caches strings.Builder
	for _, cache := range c.Reader.Caches() {
		s := cache.Stats()
		fmt.Fprintf(&caches, "cache_%s:local_hits=%d,redis_hits=%d,misses=%d,loads=%d,local_bytes=%d,behind=%t\n",
			cache.Config.Name, s.LocalHits, s.RedisHits, s.Misses, s.Loads, s.LocalBytes, s.Behind)
	}
	stats := c.Stats()
	section("Server", "redis_version:%s\nredis_mode:standalone\ncachesync_version:%s\nuptime_in_seconds:%d\n",
		redisVersion, c.Version, time.Since(c.started)/time.Second)
	section("Clients", "connected_clients:%d\nmaxclients:%d\nheld_bytes:%d\n", stats.Connections, c.limits.connections, stats.HeldBytes)
	section("Persistence", "loading:0\n")
	section("Stats", "total_connections_received:%d\ntotal_commands_processed:%d\nrejected_connections:%d\n",
		c.accepted.Load(), stats.Requests, stats.Refused)
	section("Replication", "role:master\nconnected_slaves:0\n")
	section("Cluster", "cluster_enabled:0\n")
	section("Caches", "%s", &caches)
	c.out.Text(strings.ReplaceAll(text.String(), "\n", "\r\n"))
	return nil
}

func (c *client) describeCommands(args [][]byte) error {
	names, sub := slices.Sorted(maps.Keys(c.commands)), "info"
	if len(args) > 1 {
		sub = word(args[1])
	}
	switch {
	case sub == "count":
		c.out.Int(int64(len(names)))
	case sub == "list":
		c.out.Array(len(names))
		c.texts(names...)
	case sub == "info" && len(args) <= 2:
		c.out.Array(len(names))
		for _, name := range names {
			c.describe(c.commands[name])
		}
	case sub == "info":
		c.out.Array(len(args) - 2)
		for _, name := range args[2:] {
			c.describe(c.lookup(name))
		}
	default: // DOCS too: redis-cli then uses the help that it was built with
		return unknownSubcommand(args)
	}
	return nil
}

// describe writes what Redis 7 does: name, arity, flags, first key, last key and step, and four lists.
func (c *client) describe(cmd *command) {
	if cmd == nil {
		c.out.Null()
		return
	}
	c.out.Array(10)
	c.out.Text(cmd.name)
	c.out.Int(int64(cmd.arity))
	switch {
	case cmd.view != nil:
		c.out.Array(1)
		c.out.Status("readonly")
	case cmd.begin != nil:
		c.out.Array(1)
		c.out.Status("write")
	default:
		c.out.Array(0)
	}
	for _, position := range [...][3]int64{firstArg: {1, 1, 1}, allArgs: {1, -1, 1}}[cmd.keys] {
		c.out.Int(position)
	}
	for range 4 {
		c.out.Array(0)
	}
}

// settings answers CONFIG GET for what clients and redis-benchmark ask of their own accord.
func (c *client) settings(args [][]byte) error {
	if word(args[1]) != "get" || len(args) < 3 {
		return unknownSubcommand(args)
	}
	var found []string
	for name, value := range map[string]string{"save": "", "appendonly": "no", "databases": "1", "timeout": "0"} {
		if slices.ContainsFunc(args[2:], func(arg []byte) bool { return word(arg) == name }) {
			found = append(found, name, value)
		}
	}
	c.out.Map(len(found) / 2)
	c.texts(found...)
	return nil
}

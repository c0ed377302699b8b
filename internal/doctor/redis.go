package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/sink"
)

const oldestRedis = 7

func (e *exam) checkRedis(ctx context.Context) {
	switch err := e.PingRedis(ctx); {
	case sink.IsNoCluster(err):
		e.find(Error, "remove redis.cluster, and put the server's address in redis.url", "redis.cluster is set, but the server is not a cluster")
		return
	case sink.IsDenied(err):
		e.denied(Error, "PING")
		return
	case err != nil && e.Config.Redis.Sentinel != nil:
		e.find(Error, "check the sentinels and redis.sentinel's addrs, master and password; the password in redis.url is only the master's", "%v", err)
		return
	case err != nil && len(e.Config.Redis.Cluster) > 0:
		e.find(Error, "check the nodes, redis.cluster, and any password in redis.url", "%v", err)
		return
	case err != nil:
		e.find(Error, "check the server and redis.url", "%v", err)
		return
	}
	e.checked = "Redis"
	servers, err := e.Sink.Servers(ctx)
	if sink.IsDenied(err) {
		e.denied(Warning, "INFO, so the server's version and memory are not checked")
	} else {
		e.failed("the server", err)
	}
	for _, server := range servers {
		e.checked = "Redis " + server.Version
		before := len(e.findings)
		if e.checkKind(server) {
			e.checkMemory(server)
		}
		for i := before; i < len(e.findings) && server.Addr != ""; i++ {
			e.findings[i].Problem = server.Addr + ": " + e.findings[i].Problem
		}
	}
	if e.usable() {
		e.checkACL(ctx)
	}
}

// checkKind reports whether the server is one that cachesync can use as it is configured.
func (e *exam) checkKind(server sink.Server) bool {
	var major int
	_, _ = fmt.Sscanf(server.Version, "%d.", &major) // a version that cannot be read counts as old
	switch cfg := e.Config.Redis; {
	case major < oldestRedis:
		e.find(Error, "upgrade to Redis 7.0 or later, or to Valkey", "version %s is too old", server.Version)
	case server.Mode == "cluster" && len(cfg.Cluster) == 0:
		e.find(Error, fmt.Sprintf("add `cluster: [%q]` under redis:", cfg.Addr), "the server is part of a cluster, but redis.cluster is not set")
	case server.Mode == "sentinel":
		e.find(Error, fmt.Sprintf("add `sentinel: {master: NAME, addrs: [%q]}` under redis:", cfg.Addr), "redis.url names a sentinel")
	case server.Replica:
		e.find(Error, "point redis.url at the master, or set redis.sentinel", "the server is a replica")
	default:
		return true
	}
	return false
}

func (e *exam) checkMemory(server sink.Server) {
	const evictCaches = "CONFIG SET maxmemory-policy volatile-lru"
	expires := slices.ContainsFunc(e.Config.Caches, func(c *config.Cache) bool { return c.TTL > 0 })
	switch {
	case server.MaxMemory == 0:
		e.find(Note, "CONFIG SET maxmemory SIZE\n"+evictCaches, "maxmemory is not set, so only the machine's memory bounds the caches")
	case server.Policy == "noeviction" && expires:
		e.find(Warning, evictCaches, "maxmemory-policy is noeviction, so once Redis is full nothing new is cached, and changed keys are deleted instead of rewritten")
	case strings.HasPrefix(server.Policy, "allkeys-"):
		e.find(Warning, evictCaches, "maxmemory-policy is %s, which can evict cachesync's bookkeeping and keys with `ttl: never`; a lost fence resyncs every cache", server.Policy)
	case !expires && server.Used >= server.MaxMemory/10*9:
		e.find(Warning, fmt.Sprintf("CONFIG SET maxmemory %d", 2*server.MaxMemory), "%d%% of maxmemory is in use, and no cache has a ttl that lets its keys be evicted", 100*server.Used/server.MaxMemory)
	}
}

func (e *exam) checkACL(ctx context.Context) {
	denied, err := e.Sink.Denied(ctx, e.needs())
	if sink.IsDenied(err) {
		e.denied(Error, "EVAL")
	} else if !e.failed("the user's permissions", err) && len(denied) > 0 {
		e.denied(Error, strings.Join(denied, ", "))
	}
}

func (e *exam) denied(severity Severity, what string) {
	user, where := cmp.Or(e.Config.Redis.User, "default"), ""
	if len(e.Config.Redis.Cluster) > 0 {
		where = " on every node"
	}
	e.find(severity, "ACL SETUSER "+user+" "+e.Sink.ACL(e.needs()), "user %s may not use %s; as an administrator, run this%s", user, what, where)
}

func (e *exam) needs() (needs sink.Needs) {
	for _, cache := range e.Config.Caches {
		template, _ := cache.Template() // the configuration is valid
		needs.Prefixes, needs.LocalTiers = append(needs.Prefixes, template.Prefix()), needs.LocalTiers || cache.Local != nil
	}
	return needs
}

package cache

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/reader"
	"github.com/cachesync/cachesync/internal/testserver"
)

func TestAGapInTrackingEmptiesTheLocalTier(t *testing.T) {
	e := start(t, "local: lru, mode: rewrite", harness.Setup{})
	node := e.NewNode("")
	proxy := node.ProxyRedis()
	a := open(t, node)
	a.wantLocal(1, "Ada")
	rename := func(name string) {
		e.SQL("UPDATE users SET name = ? WHERE id = 1", name)
		e.Wait()
	}

	proxy.Hold(testserver.ToClient)
	rename("Eve")
	proxy.Cut() // and word of the change is lost
	proxy.Release()
	a.wait()
	a.wantLocal(1, "Eve")

	proxy.Hold(testserver.ToClient) // silent, not closed
	rename("Fay")
	e.Eventually("the silence to be noticed", func() error { return a.has(1, "Fay") })
	a.wait()
	a.wantLocal(1, "Fay")
	proxy.Release()

	e.DB.Session(t).Run(t, "SET sql_log_bin = 0; UPDATE users SET name = 'Gus' WHERE id = 1")
	testserver.Must(t, e.Redis.FlushAll(t.Context()).Err())
	a.wait()
	a.wantLocal(1, "Gus")
}

// For some seconds after a forced failover, the old master is still a master, and answers.
func TestTheLocalTierFollowsSentinel(t *testing.T) {
	t.Parallel()
	e := harness.New(t, harness.Setup{Schema: usersTable, Caches: `user: {table: users, key: "user:{id}", local: true}`})
	replica := testserver.StartRedis(t, "--replicaof", "127.0.0.1", testserver.Port(e.RedisServer.Addr))
	sentinel := testserver.StartSentinel(t, e.RedisServer)
	e.Configure(`redis: {url: null, sentinel: {master: ` + testserver.SentinelMaster + `, addrs: ["` + sentinel.Addr + `"]}}`)
	e.Start()
	a := open(t, e.Node)
	a.wait()
	a.wantLocal(1, "Ada")
	admin := redis.NewSentinelClient(&redis.Options{Addr: sentinel.Addr})
	defer admin.Close()
	e.Eventually("a failover to begin", func() error { return admin.Failover(t.Context(), testserver.SentinelMaster).Err() })
	a.until("the replica to be promoted", func() bool {
		return strings.Join(admin.GetMasterAddrByName(t.Context(), testserver.SentinelMaster).Val(), ":") == replica.Addr
	})
	e.SQL("UPDATE users SET name = 'Eve' WHERE id = 1")
	a.wait()
	a.wantLocal(1, "Eve")
	e.SQL("UPDATE users SET name = 'Fay' WHERE id = 1")
	a.wait()
	a.wantLocal(1, "Fay")
}

func TestCallersShareNothingMutable(t *testing.T) {
	e := start(t, "local: true", harness.Setup{})
	a := open(t, e.Node)
	pointers := typed[*struct{ Name *string }](a, "user")
	maps := typed[map[string]any](a, "user")
	a.until("local hits", func() bool {
		p, err := pointers.Get(t.Context(), 1)
		testserver.Must(t, err)
		equal(t, *p.Name, "Ada")
		*p.Name = "changed"
		m, err := maps.Get(t.Context(), 1)
		testserver.Must(t, err)
		equal(t, m["name"], "Ada")
		clear(m)
		return a.users.Stats().LocalHits > 6
	})
}

func TestPreloadByCondition(t *testing.T) {
	e := start(t, `local: {policy: arc, preload: "name LIKE '%y' OR id = 1"}`, harness.Setup{})
	a := open(t, e.Node)
	equal(t, a.users.Stats().Loads, 2)
	a.want(1, "Ada")
	a.want(3, "Cy")
	equal(t, a.users.Stats().LocalHits, 2)

	_, err := Open(t.Context(), e.NewNode(`caches: {user: {local: {preload: "nickname = 1"}}}`).ConfigFile())
	if err == nil || !strings.Contains(err.Error(), "preload cache user") {
		t.Fatal(err)
	}
}

// heat reads user 1 often enough to make it hot.
func (a *app) heat(name string) {
	a.t.Helper()
	for range 30 {
		a.want(1, name)
	}
}

func TestHotKeys(t *testing.T) {
	e := start(t, "ttl: 1h, hot: {per_second: 20, resident: true}, local: {hot_only: true}", harness.Setup{})
	a, ctx := open(t, e.Node), t.Context()
	for range 4 {
		a.want(2, "Bob")
	}
	a.want(1, "Ada")
	equal(t, a.users.Stats().LocalBytes, 0)
	for _, key := range []string{"user:1", "user:2"} {
		testserver.Must(t, e.Redis.Expire(ctx, key, 10*time.Minute).Err())
	}
	a.until("the key to be hot, local and resident", func() bool {
		a.heat("Ada")
		return a.users.Stats().LocalHits > 0 && e.Redis.TTL(ctx, "user:1").Val() > 10*time.Minute
	})
	if left := e.Redis.TTL(ctx, "user:2").Val(); left > 10*time.Minute {
		t.Fatalf("a key that is not hot has %v left", left)
	}
	e.Eventually("status to list it, and another process to preload it", func() error {
		a.heat("Ada")
		if out := e.Try("status").Stdout; !strings.Contains(out, "user:1") || strings.Contains(out, "user:2") {
			return errors.New(out)
		}
		b := open(t, e.NewNode("caches: {user: {local: {preload: hot}}}"))
		if b.want(1, "Ada"); b.users.Stats().LocalHits != 1 {
			return errors.New("it was not preloaded")
		}
		return nil
	})
	e.Eventually("it to cool", func() error {
		if keys, err := reader.HotKeys(ctx, a.sink); err != nil || len(keys) > 0 {
			return errors.Join(err, fmt.Errorf("hot: %v", keys))
		}
		return nil
	})
}

func TestHotCopiesGoWithTheirKey(t *testing.T) {
	e := start(t, "format: hash, hot: {per_second: 5, copies: 2}", harness.Setup{Masters: 3})
	a, ctx := open(t, e.Node), t.Context()
	spread := func(name string) {
		t.Helper()
		a.until("the key or a copy on each master", func() bool {
			a.heat(name)
			for _, node := range e.Cluster.Nodes {
				if len(node.Client.Keys(ctx, "*user:1").Val()) != 1 {
					return false
				}
			}
			return true
		})
		for _, copy := range e.Keys(e.Name + ":c:*") { // so that only a delete can remove it
			testserver.Must(t, e.Redis.Persist(ctx, copy).Err())
		}
	}
	spread("Ada")
	e.SQL("UPDATE users SET name = 'Eve' WHERE id = 1")
	a.wait()
	spread("Eve")

	e.DB.Session(t).Run(t, "SET sql_log_bin = 0; UPDATE users SET name = 'Fay' WHERE id = 1")
	testserver.Must(t, a.users.raw.Evict(ctx, "user:1"))
	spread("Fay")

	testserver.Must(t, e.Redis.Del(ctx, "user:1").Err()) // as if it had expired, so that a sweep does not meet it
	e.SQL("TRUNCATE users")
	a.wait()
	a.heat("")
}

package testserver

import (
	"context"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Redis is a Redis or Valkey server. It saves only when told to (SAVE), and loads that file at Start.
type Redis struct {
	*Server
	URL    string
	Client *redis.Client
}

// StartRedis starts a server. args are redis-server's, such as "--maxmemory", "1mb".
func StartRedis(t T, args ...string) *Redis {
	t.Helper()
	r := &Redis{Server: newServer(t)}
	r.URL = "redis://" + r.Addr
	r.command = append([]string{
		program(t, "CACHESYNC_TEST_REDIS", "redis-server"), "--bind", loopback, "--port", Port(r.Addr),
		"--save", "", "--enable-debug-command", "yes", "--repl-diskless-sync-delay", "0",
	}, args...)
	r.Client = redis.NewClient(&redis.Options{Addr: r.Addr, ReadTimeout: Patience, ContextTimeoutEnabled: true})
	t.Cleanup(func() { _ = r.Client.Close() })
	r.ping = func(ctx context.Context) error {
		if err := dial(r.Addr); err != nil { // The client would log, and back off.
			return err
		}
		if err := r.Client.Ping(ctx).Err(); !redis.IsAuthError(err) {
			return err
		}
		return nil
	}
	r.Start(t)
	return r
}

// Cluster is a Redis Cluster.
type Cluster struct {
	Addrs  []string
	Nodes  []*Redis // the masters in slot order, then the replicas of each in turn
	Client *redis.ClusterClient
}

// StartCluster starts a cluster with the slots split evenly, and waits until every node knows all of it.
// args are given to every node.
func StartCluster(t T, masters, replicasEach int, args ...string) *Cluster {
	t.Helper()
	const slots = 16384
	ctx := context.Background()
	c := new(Cluster)
	var buses []string
	for i := range masters * (1 + replicasEach) {
		bus := Port(FreeAddr(t))
		node := StartRedis(t, append([]string{
			"--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-node-timeout", "3000",
			// A replica is listed by CLUSTER SLOTS only once something has been replicated to it.
			"--repl-ping-replica-period", "1",
		}, args...)...)
		if i < masters {
			Must(t, node.Client.Do(ctx, "cluster", "addslotsrange", i*slots/masters, (i+1)*slots/masters-1).Err())
			Must(t, node.Client.Do(ctx, "cluster", "set-config-epoch", i+1).Err())
		}
		for j, other := range c.Nodes {
			Must(t, node.Client.Do(ctx, "cluster", "meet", loopback, Port(other.Addr), buses[j]).Err())
		}
		c.Nodes, c.Addrs, buses = append(c.Nodes, node), append(c.Addrs, node.Addr), append(buses, bus)
	}
	for i, replica := range c.Nodes[masters:] {
		master, err := c.Nodes[i/replicasEach].Client.Do(ctx, "cluster", "myid").Text()
		Must(t, err)
		Eventually(t, "a replica to meet its master", func() error { return replica.Client.ClusterReplicate(ctx, master).Err() })
	}
	for _, node := range c.Nodes {
		Eventually(t, "the cluster to form", func() error { return node.sees(ctx, len(c.Nodes)) })
	}
	c.Client = redis.NewClusterClient(&redis.ClusterOptions{Addrs: c.Addrs, ReadTimeout: Patience, ContextTimeoutEnabled: true})
	t.Cleanup(func() { _ = c.Client.Close() })
	return c
}

// sees checks that this node serves, and lists that many nodes as holding slots.
func (r *Redis) sees(ctx context.Context, nodes int) error {
	if info := r.Client.ClusterInfo(ctx); !strings.Contains(info.Val(), "cluster_state:ok") {
		return fmt.Errorf("%v", info)
	}
	ranges, err := r.Client.ClusterSlots(ctx).Result() //nolint:staticcheck // It is what cluster clients ask.
	if err != nil {
		return err
	}
	for _, slots := range ranges {
		nodes -= len(slots.Nodes)
	}
	if nodes != 0 {
		return fmt.Errorf("%s lacks %d nodes", r.Addr, nodes)
	}
	return nil
}

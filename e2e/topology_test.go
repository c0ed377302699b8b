package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

func TestWorkersJoinAndLeaveUnderLoad(t *testing.T) {
	t.Parallel()
	setup := churnSetup
	setup.Kafka = true
	e := harness.New(t, setup)
	watchTicks(t, e.RedisServer)
	load := startChurn(e)
	workers := []*harness.Node{e.NewNode(""), e.NewNode("")}
	for _, worker := range workers {
		worker.Start("--roles", "apply")
		load.Await(20)
	}
	workers[0].Stop()
	load.Await(20)
	workers[1].Kill()
	workers[1].Start("--roles", "apply")
	load.Await(20)
	load.Stop()
	wantChurnApplied(t, e)
}

// moveSlot migrates a slot as redis-cli does, calling midway while its keys are on both masters.
func moveSlot(t *testing.T, cluster *testserver.Cluster, slot int, from, to *testserver.Redis, midway func()) {
	ctx := t.Context()
	id := func(node *testserver.Redis) string { return node.Client.ClusterMyID(ctx).Val() }
	testserver.Must(t, to.Client.Do(ctx, "cluster", "setslot", slot, "importing", id(from)).Err())
	testserver.Must(t, from.Client.Do(ctx, "cluster", "setslot", slot, "migrating", id(to)).Err())
	for first := true; ; first = false {
		keys, err := from.Client.ClusterGetKeysInSlot(ctx, slot, 1).Result()
		if testserver.Must(t, err); len(keys) == 0 {
			break
		}
		testserver.Must(t, from.Client.Do(ctx, "migrate", "127.0.0.1", testserver.Port(to.Addr), keys[0], 0, testserver.Patience.Milliseconds()).Err())
		if first {
			midway()
		}
	}
	for _, node := range append([]*testserver.Redis{to, from}, cluster.Nodes[:3]...) {
		testserver.Must(t, node.Client.Do(ctx, "cluster", "setslot", slot, "node", id(to)).Err())
	}
	// Replicas hear of it only by gossip, and one that is promoted sooner would leave the slot with its dead master.
	for _, node := range cluster.Nodes {
		testserver.Eventually(t, "every node to know the slot's master", func() error {
			ranges, err := node.Client.ClusterSlots(ctx).Result() //nolint:staticcheck // It is what cluster clients ask.
			if !slices.ContainsFunc(ranges, func(r redis.ClusterSlot) bool { return r.Start <= slot && slot <= r.End && r.Nodes[0].ID == id(to) }) {
				return errors.Join(err, errors.New(node.Addr+" does not"))
			}
			return nil
		})
	}
}

func TestClusterReshardsAndFailsOver(t *testing.T) {
	t.Parallel()
	setup := churnSetup
	setup.Kafka, setup.Masters, setup.Replicas = true, 3, 1
	e := harness.New(t, setup)
	ctx, nodes := t.Context(), e.Cluster.Nodes
	load := startChurn(e)

	// The busiest key, and then a fence, go to the next master.
	for _, key := range []string{"clock:1", e.Keys(e.Name + ":fence:*")[0]} {
		slot := int(e.Redis.ClusterKeySlot(ctx, key).Val())
		owner := slot * 3 / 16384
		moveSlot(t, e.Cluster, slot, nodes[owner], nodes[(owner+1)%3], func() { load.Await(10) })
		load.Await(10)
	}
	e.Kill()
	e.Start()

	// The replica that takes over lacks the last writes.
	load.Await(10)
	e.Wait()
	detachReplica(t, nodes[0], nodes[3])
	load.Await(40)
	e.Wait()
	dead := nodes[0].Client.ClusterMyID(ctx).Val()
	nodes[0].Kill(t)
	testserver.Must(t, nodes[3].Client.Do(ctx, "cluster", "failover", "takeover").Err())
	load.Await(20)
	load.Stop()
	e.Run("doctor") // It visits each master, and Redis 7.0 goes on calling the dead one a master.
	for _, node := range nodes[1:] {
		testserver.Must(t, node.Client.ClusterForget(ctx, dead).Err())
	}
	e.Eventually("the test's client to find the new master", func() error {
		e.Cluster.Client.ReloadState(ctx)
		return e.Cluster.Client.ForEachMaster(ctx, func(ctx context.Context, master *redis.Client) error { return master.Ping(ctx).Err() })
	})
	e.WantPresent("user", "card", "item", "clock")
	e.WantRight("email", "brief", "page", "price")
}

func TestSentinelPromotesALaggingReplica(t *testing.T) {
	t.Parallel()
	e := harness.New(t, churnSetup)
	master := e.RedisServer
	replica := testserver.StartRedis(t, "--replicaof", "127.0.0.1", testserver.Port(master.Addr))
	awaitReplica(e, replica)
	sentinel := testserver.StartSentinel(t, master)
	e.Configure(fmt.Sprintf("redis: {url: null, sentinel: {master: %s, addrs: [%q]}}", testserver.SentinelMaster, sentinel.Addr))
	load := startChurn(e)
	load.Await(20)
	e.Wait()
	detachReplica(t, master, replica)
	load.Await(40)
	e.Wait()
	master.Kill(t)
	e.Redis = replica.Client
	load.Await(20)
	load.Stop()
	wantChurnApplied(t, e)
}

func awaitReplica(e *harness.Env, replica *testserver.Redis) {
	e.Eventually("the replica to connect", func() error {
		if !strings.Contains(replica.Client.Info(context.Background(), "replication").Val(), "master_link_status:up") {
			return errors.New("its link is down")
		}
		return nil
	})
}

// detachReplica lets a replica catch up, and then keeps it from its master.
func detachReplica(t *testing.T, master, replica *testserver.Redis) {
	ctx := t.Context()
	conn := master.Client.Conn()
	defer conn.Close()
	testserver.Must(t, conn.Publish(ctx, "replicated", "").Err())
	testserver.Must(t, conn.Wait(ctx, 1, testserver.Patience).Err())
	testserver.Must(t, replica.Client.Do(ctx, "config", "set", "masteruser", "nobody", "masterauth", "wrong").Err())
	testserver.Must(t, conn.ClientKillByFilter(ctx, "type", "replica").Err())
}

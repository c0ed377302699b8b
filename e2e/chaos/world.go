package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

const (
	daemons      = 3
	users        = 400
	notes        = 8
	counters     = 3
	maxLoads     = 4
	maxStaleness = 2 * time.Second
	waitFor      = 10 * time.Second // of one CS.WAIT: enough on an overloaded machine
)

// Each table serves one check: users the comparison, notes the age of reads, orders the filters, counters the
// sums, clock the order of writes, and shelves the load limit.
const tables = `
	CREATE TABLE users (id INT PRIMARY KEY, email VARCHAR(40) UNIQUE, visits INT);
	CREATE TABLE notes (id INT PRIMARY KEY, version BIGINT NOT NULL DEFAULT 0);
	CREATE TABLE orders (id BIGINT PRIMARY KEY);
	CREATE TABLE counters (id INT PRIMARY KEY, hits BIGINT NOT NULL DEFAULT 0, by_sql BIGINT NOT NULL DEFAULT 0);
	CREATE TABLE clock (id INT PRIMARY KEY, tick BIGINT NOT NULL DEFAULT 0);
	CREATE TABLE shelves (id BIGINT PRIMARY KEY)`

var caches = fmt.Sprintf(`
	user:    {table: users, key: "user:{id}", mode: rewrite, ttl: never}
	card:    {table: users, key: "card:{id}", format: hash, ttl: never, filter: cuckoo, local: {size: 1MiB}}
	email:   {table: users, key: "email:{email}", mode: rewrite, ttl: never}
	note:    {table: notes, key: "note:{id}", max_staleness: %v, local: {size: 1MiB}}
	memo:    {table: notes, key: "memo:{id}", max_staleness: %[1]v, mode: rewrite}
	order:   {table: orders, key: "order:{id}", filter: bloom}
	receipt: {table: orders, key: "receipt:{id}", filter: cuckoo}
	counter: {table: counters, key: "counter:{id}", write: behind, writable: [hits]}
	clock:   {table: clock, key: "clock:{id}", mode: rewrite, ttl: never}
	shelf:   {table: shelves, key: "shelf:{id}"}`, maxStaleness)

// world is one seed's deployment, and what is known to have happened in it.
type world struct {
	*harness.Env
	*record
	t      testserver.T
	random *rand.Rand // belongs to the goroutine that runs the rounds
	nodes  []*node
	broker *testserver.Proxy

	serial     atomic.Int64           // gives ids and versions
	increments [counters]atomic.Int64 // that were acknowledged
	versions   [notes]history
	oldFileAt  atomic.Pointer[time.Time] // when Redis last came back from an old file; in the future while it does
}

// node is a daemon, its links to the servers, and a client of its gateway.
type node struct {
	*harness.Node
	toMySQL, toRedis *testserver.Proxy
	client           *redis.Client
}

var silenceClients = sync.OnceFunc(logging.Disable)

func newWorld(t testserver.T, seed uint64) *world {
	silenceClients()
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0))}
	w.oldFileAt.Store(&time.Time{})
	w.Env = harness.New(t, harness.Setup{Schema: tables, Caches: caches, PrivateMySQL: true, Gateway: true})
	w.Kafka, w.broker = testserver.StartProxiedKafka(t)
	w.Configure(fmt.Sprintf(`{kafka: {brokers: ["%s"], partitions: 4}, mysql: {max_loads: %d}}`, w.broker.Addr, maxLoads))
	for table, rows := range map[string]int{"users": users, "notes": notes, "counters": counters, "clock": 1} {
		var ids []string
		for id := range rows {
			ids = append(ids, fmt.Sprintf("(%d)", id))
		}
		w.SQL("INSERT INTO " + table + " (id) VALUES " + strings.Join(ids, ","))
	}
	for range daemons {
		n := &node{Node: w.NewNode("")}
		n.toMySQL, n.toRedis = n.ProxyMySQL(), n.ProxyRedis()
		n.client = redis.NewClient(&redis.Options{Addr: n.Gateway, ReadTimeout: 2 * waitFor, MaxRetries: -1, DialerRetries: 1, PoolSize: 64})
		t.Cleanup(func() { _ = n.client.Close() })
		n.Launch()
		w.nodes = append(w.nodes, n)
	}
	w.record = newRecord()
	t.Cleanup(func() { t.Logf("seed %d: %s", seed, w.summary(t.Failed())) })
	w.watchClock()
	w.awaitHealth()
	return w
}

func (w *world) anyNode(random *rand.Rand) *node { return w.nodes[random.IntN(daemons)] }

// ask sends a command to the gateway. A nil reply is "".
func (n *node) ask(args ...any) (string, error) {
	reply, err := n.client.Do(context.Background(), args...).Result()
	if errors.Is(err, redis.Nil) {
		return "", nil
	}
	return fmt.Sprint(reply), err
}

// await repeats a command until it succeeds.
func (w *world) await(n *node, args ...any) (reply string) {
	w.Eventually(fmt.Sprint(args, " at ", n.Gateway), func() (err error) {
		if n.Process.Exited() {
			w.t.Fatalf("daemon %s ended by itself: %v", n.Listen, n.Process.Wait(w.t))
		}
		reply, err = n.ask(args...)
		return err
	})
	return reply
}

// awaitHealth returns once the buffer is flushed, and every gateway has seen the stream drain.
func (w *world) awaitHealth() {
	w.await(w.nodes[0], "CS.FLUSH")
	for _, n := range w.nodes {
		w.await(n, "CS.WAIT", waitFor.Milliseconds())
	}
}

// Package harness runs the real cachesync binary against real servers, and judges it from outside.
//
// A scenario is a schema, some caches, and what is done to them:
//
//	harness.BothRoutes(t, harness.Setup{
//		Schema: "CREATE TABLE users (id INT PRIMARY KEY, name TEXT)",
//		Caches: `user: {table: users, key: "user:{id}", mode: rewrite}`,
//	}, func(t *testing.T, e *harness.Env) {
//		e.Start()
//		e.SQL("INSERT INTO users VALUES (1, 'Ada')")
//		e.WantPresent()
//	})
//
// It imports nothing of the product, so a fault there cannot hide itself. A test package that uses it needs a
// TestMain that calls testserver.Main.
package harness

import (
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/internal/testserver"
)

// Setup describes a deployment.
type Setup struct {
	Schema string // SQL, run in a new database
	Caches string // YAML: what goes under `caches:`
	Config string // YAML: anything else, merged into the file

	Kafka        bool // changes pass through Kafka; BothRoutes sets it
	PrivateKafka bool // the test stops the broker, so CACHESYNC_TEST_KAFKA will not do
	Gateway      bool // each node has a gateway, at its Gateway address

	// MySQL is shared with other tests, whose statements can cause resyncs. A test needs its own to stop it, to
	// change global settings, to use XA or statement format, or to assert that there was no resync.
	PrivateMySQL bool
	MySQLFlags   []string             // implies PrivateMySQL
	DB           *testserver.Database // one that exists, in place of a new one

	RedisFlags []string // Redis is always private
	Masters    int      // above 0, a Redis Cluster
	Replicas   int      // of each master
}

// Env is a deployment: its servers, its configuration, and a first node, which is not yet started.
type Env struct {
	*Node
	Name string // the configuration's name, unique to this Env

	DB          *testserver.Database // what SQL and the comparison use; replace it after a failover
	Redis       redis.UniversalClient
	RedisServer *testserver.Redis   // nil on a cluster
	Cluster     *testserver.Cluster // nil otherwise
	Kafka       *testserver.Kafka   // nil in process

	t       testserver.T
	gateway bool
	seeds   atomic.Uint64
	mu      sync.Mutex // guards config, here and in each Node
	config  document
}

// BothRoutes runs a scenario in process and through Kafka, in parallel with other tests.
func BothRoutes(t *testing.T, setup Setup, scenario func(*testing.T, *Env)) {
	t.Helper()
	t.Parallel()
	for route, kafka := range map[string]bool{"direct": false, "kafka": true} {
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			setup := setup
			setup.Kafka = kafka
			scenario(t, New(t, setup))
		})
	}
}

// New starts the servers of a deployment.
func New(t testserver.T, setup Setup) *Env {
	t.Helper()
	binary(t) // Nothing should be running, and timing out, while the compiler has the machine.
	e := &Env{t: t, Name: "cs" + strings.ToLower(rand.Text()[:8]), gateway: setup.Gateway}

	switch {
	case setup.DB != nil:
		e.DB = setup.DB
	case setup.PrivateMySQL || len(setup.MySQLFlags) > 0:
		e.DB = testserver.StartMySQL(t, setup.MySQLFlags...).NewDatabase(t)
	default:
		e.DB = testserver.SharedMySQL(t).NewDatabase(t)
	}
	if setup.Schema != "" {
		e.SQL(setup.Schema)
	}
	e.config = document{"name": e.Name, "mysql": document{"dsn": e.DB.DSN}, "caches": parse(t, setup.Caches)}

	if setup.Masters > 0 {
		e.Cluster = testserver.StartCluster(t, setup.Masters, setup.Replicas, setup.RedisFlags...)
		e.Redis, e.config["redis"] = e.Cluster.Client, document{"cluster": slices.Clone(e.Cluster.Addrs)}
	} else {
		e.RedisServer = testserver.StartRedis(t, setup.RedisFlags...)
		e.Redis, e.config["redis"] = e.RedisServer.Client, document{"url": e.RedisServer.URL}
	}

	if setup.Kafka {
		start := testserver.StartKafka
		if setup.PrivateKafka {
			start = testserver.StartPrivateKafka
		}
		e.Kafka = start(t)
		e.config["kafka"] = document{"brokers": e.Kafka.Brokers, "partitions": 4}
	}

	e.Configure(setup.Config)
	e.Node = e.NewNode("")
	return e
}

// SQL executes a statement as root, or several if there are no arguments.
func (e *Env) SQL(statement string, args ...any) {
	e.t.Helper()
	e.DB.Run(e.t, statement, args...)
}

// Eventually calls check until it returns nil.
func (e *Env) Eventually(what string, check func() error) {
	e.t.Helper()
	testserver.Eventually(e.t, what, check)
}

package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/cache"
	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/filterbuild"
	"github.com/cachesync/cachesync/internal/status"
	"github.com/cachesync/cachesync/internal/testserver"
)

// filterKinds names a cache of each kind of filter. Both are of one table, by a key that can pass between rows.
var filterKinds = []string{"bloom", "cuckoo"}

type filterRow struct{ Code int }

// filterEnv is a running deployment, and a program that reads it.
type filterEnv struct {
	*harness.Env
	t      *testing.T
	client *cache.Client
	caches map[string]*cache.Cache[filterRow]
}

func filterSetup(rows int) harness.Setup {
	return harness.Setup{
		Schema: "CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, code INT UNIQUE); " + filterInsert(0, rows),
		Caches: `{bloom: {table: t, key: "bloom:{code}", filter: bloom, max_staleness: 5m},
			cuckoo: {table: t, key: "cuckoo:{code}", filter: cuckoo, max_staleness: 5m}}`,
		Config: "mysql: {load_wait: 1m}", Gateway: true,
	}
}

func filterInsert(from, to int) string {
	values := make([]string, 0, to-from)
	for code := from; code < to; code++ {
		values = append(values, fmt.Sprintf("(%d)", code))
	}
	return "INSERT INTO t (code) VALUES " + strings.Join(values, ",")
}

func filterStart(t *testing.T, e *harness.Env) *filterEnv {
	e.Start()
	client, err := cache.Open(t.Context(), e.ConfigFile())
	testserver.Must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	f := &filterEnv{e, t, client, map[string]*cache.Cache[filterRow]{}}
	for _, kind := range filterKinds {
		f.caches[kind], err = cache.For[filterRow](client, kind)
		testserver.Must(t, err)
	}
	return f
}

// awaitServing returns once both filters are whole and as want likes them, and the program knows of them.
func (f *filterEnv) awaitServing(what string, want func(status.Filter) bool) {
	f.t.Helper()
	f.Eventually("filters that serve "+what, func() error {
		for _, kind := range filterKinds {
			var stats status.Filter
			if f.JSON(&stats, "filter", "stats", kind); !stats.Serving || stats.Building || stats.LostShards > 0 || want != nil && !want(stats) {
				return fmt.Errorf("%+v", stats)
			}
		}
		return f.client.Wait(f.t.Context())
	})
}

// wantFound reads rows that are not cached, or it would prove nothing.
func (f *filterEnv) wantFound(when string, from, to int) {
	f.t.Helper()
	for kind, c := range f.caches {
		rows, err := c.GetMany(f.t.Context(), filterCodes(from, to)...)
		testserver.Must(f.t, err)
		if i := slices.Index(rows, nil); i >= 0 {
			f.t.Fatalf("%s: %s:%d is denied", when, kind, from+i)
		}
	}
}

func filterCodes(from, to int) (codes []any) {
	for code := from; code < to; code++ {
		codes = append(codes, code)
	}
	return codes
}

func (f *filterEnv) wantChecked(rows int64) {
	f.t.Helper()
	for _, kind := range filterKinds {
		var found filterbuild.Findings
		if f.JSON(&found, "filter", "check", kind); found.Keys != rows || found.Denied > 0 {
			f.t.Errorf("%s: %+v, want %d keys", kind, found, rows)
		}
	}
}

var filterFalseIDs atomic.Int64

// wantShielded reads ids that were never read before. It tries again if the machine was so slow that a denial gave up on the stream.
func (f *filterEnv) wantShielded() {
	f.t.Helper()
	const ids, allowed = 5000, 5
	for kind, c := range f.caches {
		f.Eventually(kind+" to keep false ids from MySQL", func() error {
			first := int(1e9 + filterFalseIDs.Add(ids))
			testserver.Must(f.t, f.client.Wait(f.t.Context()))
			before := c.Stats()
			rows, err := c.GetMany(f.t.Context(), filterCodes(first, first+ids)...)
			if err != nil || slices.ContainsFunc(rows, func(row *filterRow) bool { return row != nil }) {
				f.t.Fatalf("false ids gave a row, or %v", err)
			}
			if after := c.Stats(); after.Loads-before.Loads > allowed || after.Filtered-before.Filtered < ids-allowed {
				return fmt.Errorf("%d of %d were loaded", after.Loads-before.Loads, ids)
			}
			return nil
		})
	}
}

// filterEverywhere runs a scenario on a plain server in process, and on a cluster through Kafka.
func filterEverywhere(t *testing.T, rows int, scenario func(*filterEnv)) {
	t.Parallel()
	for name, masters := range map[string]int{"direct": 0, "kafka on a cluster": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			setup := filterSetup(rows)
			setup.Kafka, setup.Masters = masters > 0, masters
			scenario(filterStart(t, harness.New(t, setup)))
		})
	}
}

func TestFilterDeniesNoRowWhileItIsBuiltAndGrows(t *testing.T) {
	const built = 3000
	filterEverywhere(t, built, func(f *filterEnv) {
		f.wantFound("at the start", 0, 100)
		// Each row is read at once after its INSERT, and again at once after it has passed its key to another.
		var next atomic.Int64
		load := f.Repeat(2, 20*time.Millisecond, func(random *rand.Rand) error {
			code, kind := -next.Add(1), filterKinds[random.IntN(2)]
			for _, statement := range []string{"INSERT INTO t (code) VALUES (?)", "REPLACE INTO t (code) VALUES (?)"} {
				if _, err := f.DB.Exec(statement, code); err != nil {
					return err // a deadlock
				}
				if _, err := f.caches[kind].Get(f.t.Context(), code); errors.Is(err, cache.ErrNotFound) {
					f.t.Errorf("%s:%d is denied after %s", kind, code, statement)
				}
			}
			return nil
		})
		f.awaitServing("", nil)
		load.Await(20)
		for size := built; size < 4*built; size += built {
			f.SQL(filterInsert(size, size+built))
			f.wantFound("while growing", size+built-200, size+built)
		}
		f.awaitServing("four times the keys", func(s status.Filter) bool { return s.Capacity > 4*built && s.ErrorRate <= s.Configured })
		load.Await(20)
		load.Stop()
		var rows int64
		testserver.Must(f.t, f.DB.QueryRow("SELECT COUNT(*) FROM t").Scan(&rows))
		f.wantChecked(rows)
		f.wantShielded()
	})
}

func TestFilterDeniesNoRowAfterRedisLosesIt(t *testing.T) {
	filterEverywhere(t, 1000, func(f *filterEnv) {
		servers := []*testserver.Redis{f.RedisServer}
		if f.Cluster != nil {
			servers = f.Cluster.Nodes
		}
		each := func(command string) {
			for _, server := range servers {
				testserver.Must(f.t, server.Client.Do(f.t.Context(), command).Err())
			}
		}
		f.awaitServing("", nil)

		// One master goes back, so deletes are replayed there and, on a cluster, on those that had applied them.
		each("save")
		f.SQL(filterInsert(1000, 1200) + "; UPDATE t SET id = id + 10000 WHERE code < 100; DELETE FROM t WHERE code BETWEEN 900 AND 999")
		f.Wait()
		f.Freeze()
		servers[0].Kill(f.t)
		servers[0].Start(f.t)
		f.Eventually("Redis to answer", func() error {
			for _, server := range servers {
				if err := server.Client.Exists(f.t.Context(), "k").Err(); err != nil && !strings.HasPrefix(err.Error(), "MOVED") {
					return err
				}
			}
			return nil
		})
		// The program's first reads find its connections broken, and go round Redis.
		for code := 1000; code < 1100; code += 10 {
			f.wantFound("after a rollback, before the rewind", code, code+10)
		}
		f.Thaw()
		f.Wait()
		f.awaitServing("after a rollback", nil)
		f.wantChecked(1100)

		for _, shard := range f.Keys(f.Name + ":filter:*") {
			testserver.Must(f.t, f.Redis.Del(f.t.Context(), shard).Err())
		}
		f.SQL(filterInsert(900, 950))
		f.wantFound("with a shard evicted", 800, 950)
		f.awaitServing("after an eviction", nil)

		each("flushall")
		f.SQL(filterInsert(950, 1000))
		f.wantFound("at once after FLUSHALL", 700, 1000)
		f.awaitServing("after FLUSHALL", nil)
		f.wantChecked(1200)
		f.wantShielded()
	})
}

// filterPassed returns how many of the codes a filter lets through.
func filterPassed(t *testing.T, gateway *redis.Client, kind string, from, to int) (passed int) {
	t.Helper()
	var keys []any
	for code := from; code < to; code++ {
		keys = append(keys, fmt.Sprint(kind, ":", code))
	}
	answers, err := gateway.CFMExists(t.Context(), kind, keys...).Result()
	testserver.Must(t, err)
	return len(slices.DeleteFunc(answers, func(mayExist bool) bool { return !mayExist }))
}

func TestFilterOfTheCuckooKindForgets(t *testing.T) {
	filterEverywhere(t, 1000, func(f *filterEnv) {
		gateway := gatewayClient(f.t, f.Node, 3)
		f.awaitServing("", nil)
		f.SQL("DELETE FROM t WHERE code < 500; UPDATE t SET id = id + 10000 WHERE code < 600")
		f.Eventually("deleted rows to be forgotten", func() error {
			if passed := filterPassed(f.t, gateway, "cuckoo", 0, 500); passed > 5 {
				return fmt.Errorf("%d pass", passed)
			}
			return nil
		})
		if passed := filterPassed(f.t, gateway, "cuckoo", 500, 1000); passed != 500 {
			f.t.Errorf("%d of 500 rows pass", passed)
		}
		if builds := strings.Count(f.Logs(), `"filter built" cache=cuckoo`); builds != 1 {
			f.t.Errorf("it was built %d times", builds)
		}
	})
}

func TestFilterAndChangesThatAreNotLoggedAsRows(t *testing.T) {
	t.Parallel()
	setup := filterSetup(100)
	setup.Schema += `; CREATE TABLE parent (id INT PRIMARY KEY); INSERT INTO parent VALUES (1);
		ALTER TABLE t ADD parent INT, ADD FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE; UPDATE t SET parent = 1 WHERE code = 0`
	f := filterStart(t, harness.New(t, setup))
	f.awaitServing("", nil)
	var before, after status.Filter
	f.JSON(&before, "filter", "stats", "bloom")
	f.SQL("DELETE FROM parent")
	f.Wait()
	if f.JSON(&after, "filter", "stats", "bloom"); !after.Built.Equal(before.Built) {
		t.Errorf("a cascade that only deletes replaced %+v with %+v", before, after)
	}

	f.SQL("CREATE TABLE u LIKE t; INSERT INTO u (code) SELECT code + 1000 FROM t; RENAME TABLE t TO old, u TO t")
	f.wantFound("at once after a swap", 1001, 1050)
	f.awaitServing("the new table", func(s status.Filter) bool { return s.Built.After(before.Built) })
	f.wantChecked(99)

	// With the daemon dead the filter has not heard of a row, and cannot confirm a denial.
	f.Kill()
	f.SQL(filterInsert(2000, 2010))
	f.wantFound("with the daemon dead", 2000, 2010)
	f.Start()
	f.awaitServing("after a restart", nil)

	session := f.DB.Session(t)
	session.Run(t, "SET sql_log_bin = 0; "+filterInsert(3000, 3002)+"; SET sql_log_bin = 1")
	f.Fails(1, []string{"filter", "check", "bloom"}, "bloom:300", "filter rebuild bloom")
	if out := f.Run("get", "bloom:3000"); strings.Contains(out, "does not exist") != strings.Contains(out, "filter rebuild bloom") {
		t.Errorf("get must say what to do about a row that the filter denies:\n%s", out)
	}
	if out := f.Run("filter", "rebuild", "bloom"); !strings.Contains(out, "serving") {
		t.Errorf("rebuild printed %s", out)
	}
	f.Run("filter", "check", "bloom")
	f.Run("filter", "check", "bloom", "bloom:3000")
	f.Fails(1, []string{"filter", "check", "bloom", "bloom:7", "bloom:8"}, "does not exist")
	f.Fails(2, []string{"filter", "check", "bloom", "7"}, "bloom:{code}")
	for _, c := range [][2]string{{f.Run("status"), "FILTER"}, {f.Run("get", "bloom:3000"), "may exist"}} {
		if !strings.Contains(c[0], c[1]) {
			t.Errorf("%q is not in %s", c[1], c[0])
		}
	}
	f.Eventually("the shards of old filters to go", func() error {
		if shards := f.Keys(f.Name + ":filter:*"); len(shards) != len(filterKinds) {
			return fmt.Errorf("there are %v", shards)
		}
		return nil
	})
}

func TestFilterLookupsInTheGateway(t *testing.T) {
	t.Parallel()
	setup := filterSetup(10)
	setup.Caches = `{bloom: {table: t, key: "bloom:{code}", filter: bloom}, cuckoo: {table: t, key: "cuckoo:{code}", filter: cuckoo},
		plain: {table: t, key: "plain:{id}"}}`
	f := filterStart(t, harness.New(t, setup))
	f.awaitServing("", nil)
	gateway := gatewayClient(t, f.Node, 2)
	f.Eventually("the gateway to deny what does not exist", func() error {
		pipe := gateway.Pipeline()
		var replies []*redis.Cmd
		for _, request := range [][]any{
			{"BF.EXISTS", "bloom", "bloom:1"}, {"CF.EXISTS", "cuckoo", "cuckoo:77"}, {"BF.EXISTS", "bloom", "1"},
			{"BF.MEXISTS", "bloom", "bloom:77", "bloom:2"}, {"EXISTS", "bloom:3", "bloom:78"},
			{"BF.EXISTS", "plain", "plain:1"}, {"BF.EXISTS", "none", "bloom:1"}, {"CF.MEXISTS", "cuckoo", "cuckoo:1"},
		} {
			replies = append(replies, pipe.Do(t.Context(), request...))
		}
		_, _ = pipe.Exec(t.Context())
		for i, want := range []string{"1 <nil>", "0 <nil>", "look like bloom:{code}", "[0 1]", "1 <nil>", "has no filter", "no cache is named", "[1]"} {
			if got := fmt.Sprintf("%v %v", replies[i].Val(), replies[i].Err()); !strings.Contains(got, want) {
				return fmt.Errorf("%v gives %s", replies[i].Args(), got)
			}
		}
		return nil
	})
	f.Fails(2, []string{"filter", "stats", "plain"}, "has no filter")
}

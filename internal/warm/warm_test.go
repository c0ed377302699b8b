package warm

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/sink"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// fixture is a warmer of one cache, on real servers. A fence stands in for the daemon.
type fixture struct {
	*Warmer
	t     *testing.T
	db    *testserver.Database
	redis *redis.Client
	cache *config.Cache
}

const digits = "(SELECT 0 n UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"

// numbers selects n from 1 to count.
func numbers(count int) string {
	return fmt.Sprintf("(SELECT 1 + a.n + 10*b.n + 100*c.n + 1000*d.n AS n FROM %[1]s a, %[1]s b, %[1]s c, %[1]s d HAVING n <= %d) numbers", digits, count)
}

func items(count int) string {
	return "CREATE TABLE items (id INT PRIMARY KEY, name TEXT); INSERT INTO items SELECT n, 'name' FROM " + numbers(count)
}

const itemCache = `table: items, key: "item:{id}"`

func newFixture(t *testing.T, schema, cache string, redisFlags ...string) *fixture {
	t.Parallel()
	db, server := testserver.SharedMySQL(t).NewDatabase(t), testserver.StartRedis(t, redisFlags...)
	db.Run(t, schema)
	cfg, err := config.Parse(fmt.Appendf(nil, "mysql: {dsn: %q}\nredis: {url: \"redis://%s\"}\ncaches: {item: {%s}}", db.DSN, server.Addr, cache), config.UseAll)
	testserver.Must(t, err)
	d, err := deployment.Open(cfg)
	testserver.Must(t, err)
	t.Cleanup(d.Close)
	f := &fixture{Warmer: New(d, "test"), t: t, db: db, redis: server.Client, cache: cfg.Caches[0]}

	mysql, err := d.Source.Server(t.Context())
	testserver.Must(t, err)
	writer, _, err := d.Sink.OpenPartition(t.Context(), 0)
	testserver.Must(t, err)
	defer writer.Close()
	now, err := d.Source.Sample(t.Context())
	testserver.Must(t, err)
	batch := &sink.Batch{Term: &checkpoint.Term{Number: 1, Server: mysql.ID, Caches: []checkpoint.Cache{{Definition: f.cache.Definition}}}}
	batch.Progress.Place.Term, batch.Progress.Mark.Term, batch.Progress.Mark.Time = 1, 1, now.Time
	_, err = writer.Apply(t.Context(), batch)
	testserver.Must(t, err)
	return f
}

// want makes a run that must deal with so many keys, and load so many of them.
func (f *fixture) want(o Options, keys, loaded int64) Run {
	f.t.Helper()
	run, err := f.Warm(f.t.Context(), f.cache, o)
	if err != nil || run.State != Done || run.Keys != keys || run.Loaded != loaded || run.Total != keys {
		f.t.Fatalf("got %+v, %v; want %d of %d keys loaded", run, err, loaded, keys)
	}
	return run
}

func (f *fixture) wantError(o Options, phrase string) Run {
	f.t.Helper()
	run, err := f.Warm(f.t.Context(), f.cache, o)
	if err == nil || !strings.Contains(err.Error(), phrase) || run.State != Failed {
		f.t.Fatalf("the run is %s, with %v; want %q", run.State, err, phrase)
	}
	return run
}

func (f *fixture) keys() []string {
	return slices.Sorted(slices.Values(f.redis.Keys(f.t.Context(), "item:*").Val()))
}

func (f *fixture) wantCached(count int) {
	f.t.Helper()
	if got := len(f.keys()); got != count {
		f.t.Fatalf("%d keys are cached, want %d", got, count)
	}
}

func (f *fixture) remove(keys ...string) {
	testserver.Must(f.t, f.redis.Del(f.t.Context(), keys...).Err())
}

func TestMarksSkipOnlyWhatIsStillThere(t *testing.T) {
	f := newFixture(t, items(2500), itemCache)
	if run := f.want(Options{}, 2500, 2500); run.Workers[0].Ranges != 3 {
		t.Errorf("got %+v", run.Workers)
	}
	f.want(Options{}, 2500, 0)
	f.remove("item:1", "item:1777", "item:2500")
	f.want(Options{}, 2500, 3)
	f.remove(f.keys()...)
	f.want(Options{}, 2500, 2500)
	f.want(Options{Since: time.Now()}, 2500, 2500)
	f.wantCached(2500)
	if got := f.redis.Get(t.Context(), "item:1777").Val(); got != `{"id":1777,"name":"name"}` {
		t.Errorf("got %s", got)
	}
}

func TestAnOldMarkHasItsKeysRenewed(t *testing.T) {
	f := newFixture(t, items(10), itemCache)
	f.want(Options{}, 10, 10)
	marks := f.redis.Keys(t.Context(), "cachesync:warm:{item}:*").Val()[0]
	f.redis.HSet(t.Context(), marks, markName(0), checkpoint.Encode(mark{At: time.Now().Add(-13 * time.Hour), Covered: 10}))
	f.want(Options{}, 10, 10)
}

func TestRangesAreEvenOverSparseCompositeKeysAndShards(t *testing.T) {
	f := newFixture(t, `CREATE TABLE items_a (shop VARCHAR(9), id BIGINT, PRIMARY KEY (shop, id)); CREATE TABLE items_b LIKE items_a; CREATE TABLE items_c LIKE items_a;
		INSERT INTO items_a SELECT CONCAT('é:', n % 7), n * n * n FROM `+numbers(2000)+"; INSERT INTO items_c VALUES ('z', -1)",
		`table: "items_*", key: "item:{shop}:{id}", format: hash`)
	if run := f.want(Options{}, 2001, 2001); run.Workers[0].Ranges != 3 {
		t.Errorf("got %+v", run.Workers)
	}
	f.wantCached(2001)
}

func TestAnInterruptedRunResumes(t *testing.T) {
	f := newFixture(t, items(1500), itemCache+", warm: {rate: 20}")
	ctx, interrupt := context.WithCancel(t.Context())
	first, err := f.Warm(ctx, f.cache, Options{Progress: func(run Run) {
		if run.Loaded > 0 {
			interrupt()
		}
	}})
	if interrupt(); err == nil || first.State != Interrupted {
		t.Fatalf("got %+v, %v", first, err)
	}
	f.cache.Warm.Rate = 0
	second, err := f.Warm(t.Context(), f.cache, Options{})
	if err != nil || second.Loaded > 1500-first.Loaded {
		t.Errorf("after %d keys the next run loaded %d, %v", first.Loaded, second.Loaded, err)
	}
	f.wantCached(1500)
}

func TestPerRunCoversTheKeysOverSeveralRuns(t *testing.T) {
	for name, from := range map[string]string{"table": "", "keys": ", keys: SELECT id FROM items ORDER BY id"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, items(2400), itemCache+", warm: {per_run: 1200"+from+"}")
			if !f.want(Options{}, 1200, 1200).More || f.want(Options{}, 1200, 1200).More {
				t.Error("only the first run should leave more")
			}
			f.wantCached(2400)
			f.remove("item:5", "item:2000")
			f.want(Options{}, 1200, 1) // the next pass
			f.want(Options{Restart: true}, 1200, 0)
		})
	}
}

func TestWhereAndKeysNarrowARun(t *testing.T) {
	f := newFixture(t, items(50), itemCache+`, warm: {keys: "SELECT 7 UNION ALL SELECT 7 UNION ALL SELECT NULL UNION ALL SELECT 99"}`)
	f.want(Options{}, 2, 1)
	f.want(Options{Where: "id > 48 OR id = 1 -- the ends"}, 3, 3)
	if got := f.keys(); !slices.Equal(got, []string{"item:1", "item:49", "item:50", "item:7"}) {
		t.Errorf("got %v", got)
	}
	f.wantError(Options{Where: "colour = 1"}, "Unknown column 'colour'")
	f.cache.Warm.Keys = "SELECT name, 1 FROM items"
	f.wantError(Options{}, "no column id")
	f.cache.Warm.Keys = "SELECT name FROM items"
	f.wantError(Options{}, "no key of the form item:{id}")
}

func TestLeasesThatAreVoidedOrHeldAreTriedAgain(t *testing.T) {
	f := newFixture(t, items(10), itemCache)
	ctx := t.Context()
	held, err := f.Sink.Lease(ctx, "item", []string{"item:3"})
	testserver.Must(t, err)
	f.redis.Set(ctx, "cachesync:s:item:4", "K"+sink.NewOrigin("", "", 0)+"n", time.Hour) // a reader's note

	var sweeps int
	f.loaderOf("item").filler.BeforeStore = func(context.Context) error {
		if sweeps++; sweeps > writtenAttempts+2 {
			return f.Sink.Release(ctx, held)
		}
		return f.redis.Del(ctx, "cachesync:generation:item", "cachesync:s:item:7").Err() // as a sweep does
	}
	f.want(Options{}, 10, 10)
	f.wantCached(10)
}

func TestAKeyThatIsAlwaysBeingWrittenIsLeftOut(t *testing.T) {
	f := newFixture(t, items(10), itemCache)
	f.loaderOf("item").filler.BeforeStore = func(ctx context.Context) error { return f.redis.Del(ctx, "cachesync:s:item:7").Err() }
	f.want(Options{}, 10, 9)
}

func TestARunStopsBeforeRedisIsFull(t *testing.T) {
	f := newFixture(t, items(3000)+"; UPDATE items SET name = REPEAT('x', 4000)", itemCache, "--maxmemory", "8mb", "--maxmemory-policy", "allkeys-lru")
	run := f.wantError(Options{}, "before Redis runs out of memory")
	if evicted := f.redis.InfoMap(t.Context(), "stats").Item("Stats", "evicted_keys"); evicted != "0" || run.Loaded < 100 {
		t.Errorf("%d keys were loaded, and %s evicted", run.Loaded, evicted)
	}
}

func TestARunThatRedisLosesFails(t *testing.T) {
	f := newFixture(t, items(10), itemCache)
	f.loaderOf("item").filler.BeforeStore = func(ctx context.Context) error { return f.redis.Del(ctx, "cachesync:warm:{item}").Err() }
	f.wantError(Options{}, "Redis has lost it")
}

func TestReplayReadsTheRecordedKeys(t *testing.T) {
	f := newFixture(t, items(10), itemCache+", max_staleness: never, local: {size: 1MiB}")
	recording := "item:1\n" + `1700000000.1 [0 127.0.0.1:1] "MGET" "item:2" "other:3" "item:99" "item:1"`
	if run := f.want(Options{Replay: strings.NewReader(recording)}, 3, 2); run.Skipped != 1 {
		t.Errorf("skipped %d", run.Skipped)
	}
	f.wantCached(2)
}

func TestAScheduleFiresOnceAmongDaemons(t *testing.T) {
	f := newFixture(t, items(1), itemCache+`, warm: {schedule: "@every 1h"}`)
	ctx, book, fired := t.Context(), f.Sink.WarmBook("item"), 0
	for i := range 3 {
		a, err := newAlarm(f.Sink, f.cache)
		testserver.Must(t, err)
		a.fired = a.fired.Add(-time.Duration(61+i) * time.Minute)
		for range 2 {
			testserver.Must(t, a.ring(ctx))
			if page, _ := book.Read(ctx); page.Owed != "" {
				fired++
				testserver.Must(t, book.Answered(ctx, page.Owed))
			}
		}
	}
	if fired != 1 {
		t.Errorf("it fired %d times", fired)
	}
}

func TestAScheduleIsInUTCUnlessItNamesAZone(t *testing.T) {
	midnight := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).In(time.FixedZone("", 5*3600))
	for schedule, hours := range map[string]int{"0 3 * * *": 3, "CRON_TZ=Asia/Tokyo 0 3 * * *": 18} {
		cache := &config.Cache{Definition: config.Definition{Key: "all"}, Warm: &config.Warm{Schedule: schedule}}
		a, err := newAlarm(nil, cache)
		testserver.Must(t, err)
		a.fired = midnight
		if at := midnight.Add(time.Duration(hours) * time.Hour); a.isDue(at.Add(-time.Second)) || !a.isDue(at) {
			t.Errorf("%s is not first due at %s", schedule, at.UTC())
		}
	}
}

func TestWorkersShareOneRate(t *testing.T) {
	f := newFixture(t, items(1), itemCache)
	for turn := range 3 {
		wait, err := f.Sink.WarmBook("item").Reserve(t.Context(), 24*time.Hour)
		if err != nil || wait.Round(24*time.Hour) != time.Duration(turn)*24*time.Hour {
			t.Errorf("turn %d comes in %s, %v", turn, wait, err)
		}
	}
}

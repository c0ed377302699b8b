package sink

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/schema"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// fixture is a sink on a real Redis, and a client of the test's own.
type fixture struct {
	*Sink
	t       *testing.T
	raw     redis.UniversalClient
	servers []*testserver.Redis
	cache   *config.Definition
	term    *checkpoint.Term
}

// onBoth runs a test on a plain server and on a cluster.
func onBoth(t *testing.T, test func(*testing.T, *fixture)) {
	t.Parallel()
	for _, clustered := range []bool{false, true} {
		t.Run(fmt.Sprint("cluster=", clustered), func(t *testing.T) {
			t.Parallel()
			f := &fixture{t: t, cache: &config.Definition{Name: "user", Key: "user:{id}", Format: config.JSON, TTL: time.Hour, Jitter: 0.1}}
			f.term = &checkpoint.Term{Number: 1, Caches: []checkpoint.Cache{{Definition: *f.cache}}}
			if clustered {
				cluster := testserver.StartCluster(t, 3, 0)
				f.Sink, f.raw, f.servers = Open("cs", config.Redis{Cluster: cluster.Addrs}), cluster.Client, cluster.Nodes
			} else {
				server := testserver.StartRedis(t)
				f.Sink, f.raw, f.servers = Open("cs", config.Redis{Addr: server.Addr}), server.Client, []*testserver.Redis{server}
			}
			defer f.Close()
			test(t, f)
		})
	}
}

func (f *fixture) writer() (*Writer, *Fence) {
	w, fence, err := f.OpenPartition(f.t.Context(), 0)
	testserver.Must(f.t, err)
	f.t.Cleanup(w.Close)
	return w, fence
}

// batch sets each key to a value, at a binlog offset.
func (f *fixture) batch(offset uint64, value string, keys ...string) *Batch {
	at := checkpoint.Place{Term: 1, File: 1, Offset: offset}
	ops := make([]Op, len(keys))
	for i, key := range keys {
		ops[i] = Op{Key: key, Value: schema.Value{JSON: []byte(value)}, Place: at}
	}
	return &Batch{Caches: []CacheOps{{f.cache, ops}}, Progress: Progress{Place: at}, Term: f.term}
}

func (f *fixture) apply(w *Writer, b *Batch) {
	f.t.Helper()
	_, err := w.Apply(f.t.Context(), b)
	testserver.Must(f.t, err)
}

func (f *fixture) want(key, value string) {
	f.t.Helper()
	if got := f.raw.Get(f.t.Context(), key).Val(); got != value {
		f.t.Errorf("%s holds %q, want %q", key, got, value)
	}
}

func TestAReplacedWriterChangesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		old, _ := f.writer()
		f.apply(old, f.batch(1, "1", "user:1"))
		successor, _ := f.writer()
		f.apply(successor, f.batch(2, "2", "user:1"))
		f.apply(successor, f.batch(3, "3", "user:1"))
		if _, err := old.Apply(t.Context(), f.batch(2, "2", "user:1")); !errors.Is(err, ErrFenced) {
			t.Errorf("the late batch gave %v", err)
		}
		f.want("user:1", "3")
	})
}

func TestAMasterThatLostWritesIsNoticed(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		keys := []string{"user:1", "user:2", "user:3", "user:4", "user:5", "user:6"}
		w, _ := f.writer()
		f.apply(w, f.batch(1, "1", keys...))
		server := f.servers[0]
		testserver.Must(t, server.Client.Save(t.Context()).Err())
		f.apply(w, f.batch(2, "2", keys...))
		server.Kill(t)
		server.Start(t)
		testserver.Eventually(t, "Redis to serve", func() error { _, err := f.State(t.Context()); return err })
		if w.Check(t.Context()) == nil {
			t.Error("the idle check passed")
		}
		w, fence := f.writer()
		if fence.Place.Offset != 1 {
			t.Fatalf("the fence says %+v, want the first batch", fence.Place)
		}
		f.apply(w, f.batch(2, "2", keys...))
		reloaded := 0
		tasks, err := f.Tasks(t.Context(), Reload, 10)
		testserver.Must(t, err)
		for _, task := range tasks {
			for _, key := range task.Keys { // on the masters that had it already, the replay only deletes
				f.want(key, "")
				testserver.Must(t, f.raw.Set(t.Context(), key, "2", 0).Err())
				reloaded++
			}
		}
		for _, key := range keys {
			f.want(key, "2")
		}
		if (reloaded > 0) != (f.cluster != nil) {
			t.Errorf("%d keys were to be reloaded", reloaded)
		}
	})
}

func TestAFullRedisDeletesInsteadOfRewriting(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		limit := func(bytes string) {
			for _, server := range f.servers {
				testserver.Must(t, server.Client.ConfigSet(t.Context(), "maxmemory", bytes).Err())
			}
		}
		w, _ := f.writer()
		f.apply(w, f.batch(1, "1", "user:1"))
		limit("1")
		if full, err := w.Apply(t.Context(), f.batch(2, "2", "user:1")); err != nil || !full {
			t.Fatalf("got full = %v, %v", full, err)
		}
		f.want("user:1", "")
		limit("0")
		f.apply(w, f.batch(3, "3", "user:1"))
		f.want("user:1", "3")
	})
}

func TestABatchOfManyKeysAndOddNames(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		keys := []string{"user:{a}b", "user:{}", "user:}{", "user:é \r\n"}
		for i := range 2 * luaMaxArgs {
			keys = append(keys, fmt.Sprint("user:{same}", i))
		}
		w, _ := f.writer()
		f.apply(w, f.batch(1, "1", keys...))
		lives := map[time.Duration]bool{}
		for i := 0; i < len(keys); i += 1 + i/4 {
			f.want(keys[i], "1")
			life := f.raw.TTL(t.Context(), keys[i]).Val()
			if lives[life] = true; life > time.Hour || life < 50*time.Minute {
				t.Errorf("%q lives for %v", keys[i], life)
			}
			if f.cluster != nil && int(f.raw.ClusterKeySlot(t.Context(), keys[i]).Val()) != slotOf(f.sideKey(keys[i])) {
				t.Errorf("%q and its side key are in different slots", keys[i])
			}
		}
		if len(lives) < 5 {
			t.Errorf("the keys have only these TTLs: %v", lives)
		}
	})
}

func TestAChangeVoidsALease(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		w, _ := f.writer()
		leases, err := f.Lease(t.Context(), "user", []string{"user:1", "user:2"})
		testserver.Must(t, err)
		f.apply(w, f.batch(1, "new", "user:1"))
		old := schema.Value{JSON: []byte("old")}
		_, err = f.Fill(t.Context(), &View{Cache: f.cache}, leases, []schema.Value{old, old})
		testserver.Must(t, err)
		f.want("user:1", "new")
		f.want("user:2", "old")
	})
}

func TestACauseStaysUntilASweepThatBeganAfterIt(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		ctx, fingerprint := t.Context(), f.cache.Fingerprint()
		w, _ := f.writer()
		raise := func(offset uint64) {
			b := f.batch(offset, "")
			b.Causes = []Cause{{Cache: f.term.Caches[0], RightAsOf: time.Unix(1, 0)}}
			b.Progress.Mark.Time = time.Unix(int64(10*offset), 0)
			f.apply(w, b)
		}
		state := func() *State {
			state, err := f.State(ctx)
			testserver.Must(t, err)
			return state
		}
		pass, err := f.OpenPass(ctx)
		testserver.Must(t, err)
		defer pass.Close()

		raise(1)
		first := state()
		raise(2)
		second := state()
		testserver.Must(t, pass.Swept(ctx, first, []string{fingerprint}))
		if _, pending := state().Unswept(first); pending || state().RightAsOf(fingerprint).Unix() != 10 {
			t.Errorf("the first cause is pending: %v, and the cache right as of %v", pending, state().RightAsOf(fingerprint))
		}
		if _, pending := state().Unswept(second); !pending {
			t.Error("the cause that came during the sweep is gone")
		}
		testserver.Must(t, pass.Swept(ctx, second, []string{fingerprint}))
		if causes := state().Causes(); len(causes) > 0 {
			t.Errorf("%v is left", causes)
		}
		f.apply(w, f.batch(3, "3", "user:1")) // the sweep has touched the fence, but not moved it
		f.want("user:1", "3")

		raise(4)
		last := state()
		testserver.Must(t, f.servers[0].Client.Save(ctx).Err())
		f.servers[0].Kill(t)
		f.servers[0].Start(t)
		if pass.Swept(ctx, last, []string{fingerprint}) == nil {
			t.Error("a sweep counted, though Redis restarted during it")
		}
	})
}

func TestAFenceOfANewerVersionIsRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		w, _ := f.writer()
		f.apply(w, f.batch(1, "1"))
		key := f.fenceKey(w.anchors[0], 0)
		stored := f.raw.HGet(t.Context(), key, progressField).Val()
		testserver.Must(t, f.raw.HSet(t.Context(), key, progressField, strings.Replace(stored, `"version":1`, `"version":2`, 1)).Err())
		if _, _, err := f.OpenPartition(t.Context(), 0); !errors.Is(err, checkpoint.ErrNewerFormat) {
			t.Errorf("got %v", err)
		}
	})
}

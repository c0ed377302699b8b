package buffer

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/health"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/internal/write"
	"github.com/cachesync/cachesync/schema"
	"github.com/cachesync/cachesync/sink"
)

func TestMain(m *testing.M) { testserver.Main(m) }

const (
	shop = `CREATE TABLE items (id INT PRIMARY KEY, sku VARCHAR(8) UNIQUE, stock INT NOT NULL DEFAULT 0, CHECK (stock < 1000000));
		INSERT INTO items VALUES (1, 'a', 0), (2, 'b', 0)`
	itemCache = `item: {table: items, key: "item:{id}", write: behind, deletes: true}`
	allItems  = "SELECT COALESCE(GROUP_CONCAT(CONCAT_WS(':', id, sku, stock) ORDER BY id SEPARATOR ' '), '') FROM items"
)

// roomyFS is a disk whose free space a test sets.
type roomyFS struct {
	vfs.FS
	free *atomic.Uint64
}

func (fs roomyFS) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: fs.free.Load()}, nil
}

// fixture is a buffer that flushes only when asked, with no stream behind it.
type fixture struct {
	*Buffer
	t     *testing.T
	db    *testserver.Database
	redis *testserver.Redis
	mysql *testserver.Proxy
	free  atomic.Uint64
	disk  *vfs.MemFS
	stop  func()
	Options
}

func setUp(t *testing.T, tables, caches string, adjust ...func(*fixture)) *fixture {
	t.Helper()
	t.Parallel()
	f := &fixture{t: t, db: testserver.SharedMySQL(t).NewDatabase(t), redis: testserver.StartRedis(t), disk: vfs.NewCrashableMem()}
	f.free.Store(1 << 40)
	cfg, err := config.Parse(fmt.Appendf(nil, "{name: t%s, mysql: {dsn: %q, load_wait: 1m}, redis: {url: %q}, buffer: {flush_every: 1h}, caches: {%s}}",
		strings.ToLower(rand.Text()[:8]), f.db.DSN, f.redis.URL, caches), config.UseAll)
	testserver.Must(t, err)
	f.Options = Options{Config: cfg, Sink: sink.Open(cfg.Name, cfg.Redis), Log: slog.New(slog.DiscardHandler), Address: "gateway:1"}
	for _, adjust := range adjust {
		adjust(f)
	}
	f.db.Run(t, tables)
	f.mysql = testserver.StartProxy(t, f.db.Server.Addr)
	cfg.MySQL.Driver.Addr = f.mysql.Addr
	f.Source, err = source.Open(cfg.MySQL)
	testserver.Must(t, err)
	t.Cleanup(func() { _, _ = f.Source.Close(), f.Sink.Close() })
	f.start(&pebble.Options{FS: f.disk})
	return f
}

// start returns once the buffer knows whether it is the owner.
func (f *fixture) start(storage *pebble.Options) {
	f.t.Helper()
	storage.FS = roomyFS{storage.FS, &f.free}
	b, err := open(f.Options, storage)
	testserver.Must(f.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	ready := make(chan struct{})
	running.Go(func() { _ = b.Run(ctx, health.NewMonitor(f.Log), sync.OnceFunc(func() { close(ready) })) })
	f.Buffer, f.stop = b, sync.OnceFunc(func() {
		cancel()
		running.Wait()
		_ = b.Close()
	})
	f.t.Cleanup(f.stop)
	<-ready
	testserver.Eventually(f.t, "a first round", func() error { return b.step(ctx, func() {}, false) })
}

// rival starts another buffer of the same deployment.
func (f *fixture) rival(disk *vfs.MemFS) *fixture {
	other := &fixture{t: f.t, db: f.db, redis: f.redis, disk: disk, Options: f.Options}
	other.free.Store(1 << 40)
	other.start(&pebble.Options{FS: disk})
	return other
}

func (f *fixture) cacheOf(key string) *config.Cache {
	name, _, _ := strings.Cut(key, ":")
	return f.Config.Cache(name)
}

// request reads "[@id] COMMAND key args…". SET's object may hold spaces.
func (f *fixture) request(line string) (request write.Request) {
	if rest, ok := strings.CutPrefix(line, "@"); ok {
		request.ID, line, _ = strings.Cut(rest, " ")
	}
	words := strings.Split(line, " ")
	if words[0] == "SET" {
		words = strings.SplitN(line, " ", 3)
	}
	request.Command, request.Key, request.Args, request.Cache = write.Command(words[0]), words[1], words[2:], f.cacheOf(words[1])
	return request
}

// say does one command, and words its answer. An error begins with a minus.
func (f *fixture) say(line string) string {
	request := f.request(line)
	if request.Command != "GET" {
		result := f.Write(context.Background(), []write.Request{request})[0]
		if result.Err != nil {
			return "-" + result.Err.Error()
		}
		return fmt.Sprint(result.N)
	}
	values, err := f.Read(context.Background(), request.Cache, []string{request.Key}, func(ctx context.Context, keys []string) ([]schema.Value, error) {
		if stored, err := f.Sink.Peek(ctx, request.Cache.Format, keys); err == nil && stored[0].Exists() {
			return []schema.Value{stored[0].Value}, nil
		}
		binding, err := f.Source.Bind(ctx, request.Cache.Definition)
		if err != nil {
			return nil, err
		}
		return binding.Load(ctx, keys)
	})
	if err != nil {
		return "-" + err.Error()
	}
	return string(values[0].JSON)
}

// want takes commands and their answers in turn. Of an error, it takes a part.
func (f *fixture) want(dialogue ...string) {
	f.t.Helper()
	for i := 0; i < len(dialogue); i += 2 {
		got, want := f.say(dialogue[i]), dialogue[i+1]
		if part, isError := strings.CutPrefix(want, "-"); got != want && (!isError || !strings.HasPrefix(got, "-") || !strings.Contains(got, part)) {
			f.t.Fatalf("%.200s:\n got %s\nwant %s", dialogue[i], got, want)
		}
	}
}

func (f *fixture) flush() {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), testserver.Patience)
	defer cancel()
	testserver.Must(f.t, f.Drain(ctx))
}

// wantFlushed flushes, and takes a query's result and a part of each parked write's key and reason.
func (f *fixture) wantFlushed(query, want string, parked ...string) {
	f.t.Helper()
	f.flush()
	if got := f.db.Text(f.t, query); got != want {
		f.t.Fatalf("MySQL has %s, want %s", got, want)
	}
	all, err := f.Parked(0, 100)
	testserver.Must(f.t, err)
	if status, _ := f.Status(); len(all) != len(parked) || status.Parked != uint64(len(parked)) {
		f.t.Fatalf("%d parked: %+v, want %q", status.Parked, all, parked)
	}
	for i, p := range all {
		if key, reason, _ := strings.Cut(parked[i], " "); p.Key != key || !strings.Contains(strings.ToLower(p.Reason), strings.ToLower(reason)) {
			f.t.Fatalf("parked: %+v, want %s", p, parked[i])
		}
	}
}

// sql changes rows, and deletes their keys as the stream would.
func (f *fixture) sql(statement string, keys ...string) {
	f.t.Helper()
	f.db.Run(f.t, statement)
	testserver.Must(f.t, f.Sink.Delete(context.Background(), &config.Definition{}, keys))
}

func (f *fixture) cutMySQL() {
	f.mysql.Retarget("")
	f.mysql.Cut()
}

func (f *fixture) restoreMySQL() { f.mysql.Retarget(f.db.Server.Addr) }

package sweep

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/sink"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// fixture is one cache whose only key is wrong, with no stream behind it.
type fixture struct {
	*deployment.Deployment
	db    *testserver.Database
	redis *testserver.Redis
	cache *config.Cache
}

var wrongKey = []string{"user:1"}

func setUp(t *testing.T, mysqlSettings string) fixture {
	t.Parallel()
	f := fixture{db: testserver.SharedMySQL(t).NewDatabase(t), redis: testserver.StartRedis(t)}
	f.db.Run(t, "CREATE TABLE users (id INT PRIMARY KEY); INSERT INTO users VALUES (1)")
	testserver.Must(t, f.redis.Client.Set(t.Context(), wrongKey[0], "{}", 0).Err())
	cfg, err := config.Parse(fmt.Appendf(nil, `{name: app, mysql: {dsn: %q, %s}, redis: {url: %q}, caches: {user: {table: users, key: "user:{id}"}}}`,
		f.db.DSN, mysqlSettings, f.redis.URL), config.UseAll)
	testserver.Must(t, err)
	f.Deployment, err = deployment.Open(cfg)
	testserver.Must(t, err)
	t.Cleanup(f.Close)
	f.cache = cfg.Caches[0]
	return f
}

// The stream here catches up whenever no witness stands, and never while one does.
func TestAStreamThatOutlastsEveryWitnessIsGivenUpOn(t *testing.T) {
	f, ctx := setUp(t, ""), t.Context()
	writer, _, err := f.Sink.OpenPartition(ctx, 0)
	testserver.Must(t, err)
	defer writer.Close()
	catchUp := func() {
		present, err := f.Source.Sample(ctx)
		testserver.Must(t, err)
		term := &checkpoint.Term{Number: 1, Server: present.Server.ID, Caches: []checkpoint.Cache{{Definition: f.cache.Definition}}}
		mark := checkpoint.Checkpoint{Term: 1, Position: present.Position, Time: present.Time}
		_, err = writer.Apply(ctx, &sink.Batch{Term: term, Progress: sink.Progress{Place: mark.Place(), Mark: mark}})
		testserver.Must(t, err)
	}

	c := confirmer{source: f.Source, sink: f.Sink, patience: 300 * time.Millisecond}
	var wrong []Difference
	var changing int
	done := make(chan error, 1)
	witness := func() string { return f.redis.Client.Get(ctx, "app:s:"+wrongKey[0]).Val() }
	await := func(happened func() bool) {
		testserver.Eventually(t, "the next step of a try", func() error {
			if len(done) > 0 || happened() {
				return nil
			}
			return errors.New("not yet")
		})
	}
	locker := f.db.Session(t) // holds a try between its witness and its wait
	locker.Run(t, "LOCK TABLES users WRITE")
	go func() {
		var err error
		wrong, changing, err = c.confirm(ctx, f.cache, wrongKey)
		done <- err
	}()
	for id := 2; len(done) == 0; id++ {
		var seen string
		await(func() bool { catchUp(); seen = witness(); return seen != "" })
		locker.Run(t, fmt.Sprintf("INSERT INTO users VALUES (%d); UNLOCK TABLES", id))
		await(func() bool { return witness() != seen })
		locker.Run(t, "LOCK TABLES users WRITE")
	}
	locker.Run(t, "UNLOCK TABLES")
	testserver.Must(t, <-done)
	if len(wrong) != 1 || changing != 0 || c.stalled() == nil {
		t.Errorf("%v are wrong and %d changing, and the stream is stalled by %v", wrong, changing, c.stalled())
	}
}

func TestComparingPausesWhileTheLoadLimitRefuses(t *testing.T) {
	f := setUp(t, "max_loads: 1, max_loads_per_second: 5, load_wait: 1ms")
	binding, err := f.Source.Bind(t.Context(), f.cache.Definition)
	testserver.Must(t, err)
	for range 3 {
		_, err := compare(t.Context(), f.Sink, binding, wrongKey, noneMarked)
		testserver.Must(t, err)
	}
	if refused := f.Source.Stats().Busy; refused > 100 {
		t.Errorf("it was refused %d times", refused)
	}
}

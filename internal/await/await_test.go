package await

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/sink"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func TestAWaitThatIsForbiddenFailsAtOnce(t *testing.T) {
	db, server := testserver.SharedMySQL(t).NewDatabase(t), testserver.StartRedis(t)
	db.Run(t, "CREATE USER watcher; GRANT SELECT ON "+db.Name+".* TO watcher")
	for want, servers := range map[string][2]string{
		"grant REPLICATION CLIENT": {"watcher@tcp(" + db.Server.Addr + ")/" + db.Name, server.URL},
		"Access denied":            {"watcher:wrong@tcp(" + db.Server.Addr + ")/" + db.Name, server.URL},
		"password in redis.url":    {db.DSN, "redis://nobody:wrong@" + server.Addr},
	} {
		cfg, err := config.Parse(fmt.Appendf(nil, `{mysql: {dsn: %q}, redis: {url: %q}, caches: {u: {table: u, key: "u:{id}"}}}`, servers[0], servers[1]), config.UseAll)
		testserver.Must(t, err)
		src, err := source.Open(cfg.MySQL)
		testserver.Must(t, err)
		redis := sink.Open(cfg.Name, cfg.Redis)
		ctx, cancel := context.WithTimeout(t.Context(), testserver.Patience)
		if err := Caches(ctx, src, redis, cfg.Caches); ctx.Err() != nil || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		cancel()
		testserver.Must(t, errors.Join(src.Close(), redis.Close()))
	}
}

// A lookup that ran after a later change has missed a key, which only that change finds.
func TestAWaitCoversTheChangesThatALookupMayHaveSeen(t *testing.T) {
	ctx, db, server := t.Context(), testserver.SharedMySQL(t).NewDatabase(t), testserver.StartRedis(t)
	cfg, err := config.Parse(fmt.Appendf(nil, `{mysql: {dsn: %q}, redis: {url: %q}, caches: {page: {key: "page:{shop}", format: opaque,
		depends_on: {books: "SELECT shop FROM shelves WHERE id = :shelf"}}}}`, db.DSN, server.URL), config.UseAll)
	testserver.Must(t, err)
	src, err := source.Open(cfg.MySQL)
	testserver.Must(t, err)
	defer src.Close()
	redis := sink.Open(cfg.Name, cfg.Redis)
	defer redis.Close()
	writer, _, err := redis.OpenPartition(ctx, 0)
	testserver.Must(t, err)
	defer writer.Close()

	commits := 0
	commit := func() source.Sample {
		commits++
		db.Run(t, fmt.Sprintf("CREATE TABLE t%d (id INT)", commits))
		present, err := src.Sample(ctx)
		testserver.Must(t, err)
		return present
	}
	applied := commit()
	term := &checkpoint.Term{Number: 1, Server: applied.Server.ID, Caches: []checkpoint.Cache{{Definition: cfg.Caches[0].Definition}}}
	apply := func(up source.Sample) {
		mark := checkpoint.Checkpoint{Term: 1, Position: up.Position, Time: up.Time}
		_, err := writer.Apply(ctx, &sink.Batch{Term: term, Progress: sink.Progress{Place: mark.Place(), Mark: mark}})
		testserver.Must(t, err)
	}
	done := make(chan error, 1)
	stillWaits := func() {
		t.Helper()
		testserver.Must(t, server.Client.ConfigResetStat(ctx).Err())
		testserver.Eventually(t, "the fences to be looked at again and again", func() error {
			var looks int
			_, stat, _ := strings.Cut(server.Client.Info(ctx, "commandstats").Val(), "cmdstat_hlen:calls=")
			if _, _ = fmt.Sscanf(stat, "%d", &looks); len(done) > 0 {
				t.Fatalf("the wait ended early: %v", <-done)
			} else if looks < 3 {
				return errors.New("not yet")
			}
			return nil
		})
	}

	apply(applied)
	awaited := commit()
	go func() { _, err := Stream(ctx, src, redis); done <- err }()
	stillWaits()
	later := commit()
	apply(awaited)
	stillWaits()
	apply(later)
	testserver.Must(t, <-done)
}

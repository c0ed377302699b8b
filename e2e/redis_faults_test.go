package e2e

import (
	"testing"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

func sharedNotes() harness.Setup {
	setup := notes
	setup.PrivateMySQL = false
	return setup
}

func TestRedisLosesItsFences(t *testing.T) {
	harness.BothRoutes(t, sharedNotes(), func(t *testing.T, e *harness.Env) {
		startNotes(e)
		e.SQL("UPDATE notes SET body = 'b' WHERE id = 1")
		e.Stop()

		// Eviction can take the fences and leave the values, which may then have missed anything.
		testserver.Must(t, e.Redis.Del(t.Context(), e.Keys(e.Name+":fence:*")...).Err())
		testserver.Must(t, e.Redis.Set(t.Context(), "note:2", `{"id":2,"body":"stale"}`, 0).Err())
		e.Start()
		wantNotes(t, e, true)

		e.RedisServer.Kill(t)
		e.SQL("UPDATE notes SET body = 'c' WHERE id = 1; DELETE FROM notes WHERE id = 99")
		e.RedisServer.Start(t)
		wantNotes(t, e, true)
	})
}

func TestFullRedis(t *testing.T) {
	harness.BothRoutes(t, sharedNotes(), func(t *testing.T, e *harness.Env) {
		startNotes(e)
		testserver.Must(t, e.Redis.ConfigSet(t.Context(), "maxmemory", "1").Err())
		e.SQL("UPDATE notes SET body = 'b' WHERE id = 1")
		e.WantRight("note", "page")
		e.AwaitLog("maxmemory")
		e.SQL("ALTER TABLE notes ADD extra INT")
		e.WantRight("note", "page")

		testserver.Must(t, e.Redis.ConfigSet(t.Context(), "maxmemory", "0").Err())
		e.SQL("UPDATE notes SET extra = 1")
		e.WantPresent("note")
	})
}

func TestLostDataDirectory(t *testing.T) {
	t.Parallel()
	e := harness.New(t, notes)
	startNotes(e)
	e.Stop()
	e.SQL("UPDATE notes SET body = 'b' WHERE id = 1")
	e.NewNode("").Start()
	wantNotes(t, e, false) // the fence says where to go on
}

package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

func wantKeys(t *testing.T, e *harness.Env, pattern string, want ...string) {
	t.Helper()
	if got := e.Keys(pattern); !slices.Equal(got, want) {
		t.Errorf("the keys %s are %v, want %v", pattern, got, want)
	}
}

func TestCachesChangeBetweenRestarts(t *testing.T) {
	harness.BothRoutes(t, sharedNotes(), func(t *testing.T, e *harness.Env) {
		restart := func(changes string) {
			e.Stop()
			e.SQL("UPDATE notes SET body = UUID() WHERE id = 1")
			e.Configure("caches: " + changes)
			e.Start()
		}
		startNotes(e)
		testserver.Must(t, e.Redis.MSet(t.Context(), "note:1:comments", "theirs", "copy:2", `{"id":2,"body":"stale"}`).Err())

		restart(`{copy: {table: notes, key: "copy:{id}"}, note: {format: hash}}`)
		e.WantPresent("note")
		e.WantRight("copy")

		restart(`{note: {key: "n:{id}", exclude: [body]}}`)
		e.WantRight()
		wantKeys(t, e, "note:*", "note:1:comments")

		e.Fill("copy", "page")
		restart(`{copy: null, page: null}`)
		e.Wait()
		wantKeys(t, e, "copy:*")
		wantKeys(t, e, "page:9*", "page:99") // an application's own values are left to it
	})
}

func TestWorkersFollowTheCapturesFile(t *testing.T) {
	t.Parallel()
	setup := sharedNotes()
	setup.Kafka = true
	e := harness.New(t, setup)
	e.NewNode("").Start("--roles", "apply")
	e.Start("--roles", "capture")
	e.Wait()
	e.Fill("note")

	e.Configure(`caches: {note: {format: hash}, copy: {table: notes, key: "copy:{id}", mode: rewrite}}`)
	e.Fails(1, []string{"wait", "--timeout", "2s"}, "does not capture cache")
	e.Stop()
	e.Start("--roles", "capture")
	e.SQL("UPDATE notes SET body = 'b'")
	e.WantPresent()
}

func TestAFirstStartLeavesAnApplicationsValues(t *testing.T) {
	t.Parallel()
	e := harness.New(t, sharedNotes())
	testserver.Must(t, e.Redis.MSet(t.Context(), "note:1", "a:1:{s:2:\"id\";i:1;}", "page:1", "<p>").Err())
	e.Fails(2, []string{"run"}, "cache note", "opaque")

	e.Configure(`caches: {note: {format: opaque, mode: invalidate, ttl: null}}`)
	e.Start()
	e.Wait()
	wantKeys(t, e, "*e:1", "note:1", "page:1")
}

func TestTwoDaemonsFromOneFile(t *testing.T) {
	harness.BothRoutes(t, notes, func(t *testing.T, e *harness.Env) {
		startNotes(e)
		second := e.NewNode("")
		second.Start()
		wantNotes(t, e, false)
		var status struct{ Nodes []struct{ Capturing bool } }
		e.Eventually("one of two daemons to capture", func() error {
			if e.JSON(&status, "status"); len(status.Nodes) != 2 || status.Nodes[0].Capturing == status.Nodes[1].Capturing {
				return fmt.Errorf("status is %+v", status)
			}
			return nil
		})
		e.Stop()
		wantNotes(t, e, false)
	})
}

// No shard exists at the start, so the key's types are learnt later. The database is the DSN's own.
func TestKeysOfADroppedDatabaseAreRemoved(t *testing.T) {
	t.Parallel()
	e := harness.New(t, harness.Setup{Caches: `order: {table: "orders_*", key: "order:{id}", mode: rewrite}`})
	e.Start()
	e.SQL("CREATE TABLE orders_1 (id INT PRIMARY KEY); INSERT INTO orders_1 VALUES (1)")
	e.WantPresent()
	e.AwaitLog("new term", "definitions changed")
	e.SQL("DROP DATABASE " + e.DB.Name)
	e.Wait()
	wantKeys(t, e, "order:*")
}

package e2e

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/status"
	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/internal/warm"
)

// warmTable makes the table items, with the ids from 1 to rows.
func warmTable(rows int) string {
	values := make([]string, rows)
	for i := range values {
		values[i] = fmt.Sprintf("(%d, 0)", i+1)
	}
	return fmt.Sprintf("CREATE TABLE items (id INT PRIMARY KEY, n INT); INSERT INTO items VALUES %s;", strings.Join(values, ","))
}

// awaitWarmRun returns a cache's latest run once it is as wanted.
func awaitWarmRun(e *harness.Env, n *harness.Node, cache, what string, wanted func(warm.Run) bool) (run warm.Run) {
	e.Eventually(what, func() error {
		var report status.Report
		n.JSON(&report, "status")
		for _, run = range report.Warming {
			if run.Cache == cache && wanted(run) {
				return nil
			}
		}
		return fmt.Errorf("the runs are %+v", report.Warming)
	})
	return run
}

func TestWarmUnderHeavyWrites(t *testing.T) {
	const rows = 3000
	harness.BothRoutes(t, harness.Setup{
		Schema: warmTable(rows),
		Caches: `{kept: {table: items, key: "kept:{id}", mode: rewrite}, dropped: {table: items, key: "dropped:{id}"}}`,
	}, func(t *testing.T, e *harness.Env) {
		e.Start()
		e.Wait()
		writes := e.Repeat(3, time.Millisecond, func(r *rand.Rand) error { // to odd ids only
			first := r.IntN(rows)
			_, err := e.DB.Exec("UPDATE items SET n = n + 1 WHERE id BETWEEN ? AND ? AND id % 2", first, first+20)
			return err
		})
		writes.Await(5)
		e.Run("warm", "kept")
		e.Run("warm", "dropped")
		writes.Stop()

		e.WantPresent("kept")
		for _, key := range e.WantRight("dropped").Missing {
			if id, _ := strconv.Atoi(strings.TrimPrefix(key, "dropped:")); id%2 == 0 {
				t.Fatalf("%s is missing, though it was never written", key)
			}
		}
		e.Run("warm", "dropped")
		e.WantPresent("dropped")
	})
}

func TestWarmIsSharedAndOutlivesAWorker(t *testing.T) {
	t.Parallel()
	const rows = 6000
	e := harness.New(t, harness.Setup{
		Schema: warmTable(rows), Kafka: true, Config: "kafka: {partitions: 3}",
		Caches: `item: {table: items, key: "item:{id}"}`,
	})
	nodes := []*harness.Node{e.Node, e.NewNode(""), e.NewNode("")}
	toMySQL := nodes[2].ProxyMySQL()
	nodes[0].Start()
	nodes[1].Start("--roles", "apply")
	nodes[2].Start("--roles", "apply")
	var first warm.Run
	e.Eventually("three workers to be in the group", func() error {
		if e.JSON(&first, "warm", "item"); len(first.Workers) != 3 {
			return fmt.Errorf("got %+v", first)
		}
		return nil
	})
	e.Run("evict", "item", "--yes")

	toMySQL.Hold(testserver.ToServer) // so that the worker is killed in the middle of a range
	var output bytes.Buffer
	command := e.Command("warm", "item")
	command.Stdout, command.Stderr = &output, &output
	testserver.Must(t, command.Start())
	defer func() { _ = command.Process.Kill() }()
	awaitWarmRun(e, e.Node, "item", "three workers to share the run", func(run warm.Run) bool { return run.ID != first.ID && len(run.Workers) == 3 })
	nodes[2].Kill()
	if err := command.Wait(); err != nil || !strings.Contains(output.String(), "of 6000 keys") {
		t.Fatalf("%v: %s", err, &output)
	}
	e.WantPresent()
	run := awaitWarmRun(e, e.Node, "item", "the run to be done", func(run warm.Run) bool { return run.State == warm.Done })
	if slices.ContainsFunc(run.Workers, func(w warm.Worker) bool { return w.Name == run.By }) {
		t.Errorf("the command had to do ranges itself: %+v", run.Workers)
	}
}

func TestWarmOnStartInOrderAndWhenRedisIsEmptied(t *testing.T) {
	harness.BothRoutes(t, harness.Setup{
		Schema: warmTable(100),
		Caches: `
late: {table: items, key: "late:{id}", warm: {on_start: true, after: [early]}}
early: {table: items, key: "early:{id}", warm: {on_start: true, rate: 200}}`,
	}, func(t *testing.T, e *harness.Env) {
		e.Start()
		for _, trigger := range []warm.Trigger{warm.OnStart, warm.Emptied} {
			if trigger == warm.Emptied {
				testserver.Must(t, e.Redis.FlushAll(t.Context()).Err())
			}
			done := func(run warm.Run) bool { return run.State == warm.Done && run.Trigger == trigger }
			late := awaitWarmRun(e, e.Node, "late", "late to be warm", done)
			if early := awaitWarmRun(e, e.Node, "early", "early to be warm", done); late.Started.Before(early.Updated) {
				t.Errorf("late began at %s, and early ended at %s", late.Started, early.Updated)
			}
			e.WantPresent()
		}
	})
}

func TestWarmOnAScheduleInACluster(t *testing.T) {
	t.Parallel()
	e := harness.New(t, harness.Setup{
		Schema: warmTable(300), Masters: 3,
		Caches: `item: {table: items, key: "item:{id}", warm: {schedule: "@every 1s", per_run: 200}}`,
	})
	e.Start()
	e.Eventually("two runs to cover the table", func() error {
		if keys := e.Keys("item:*"); len(keys) < 300 {
			return fmt.Errorf("%d keys", len(keys))
		}
		return nil
	})
	e.WantPresent()
}

func TestWarmWithoutADaemon(t *testing.T) {
	t.Parallel()
	e := harness.New(t, harness.Setup{
		Schema: warmTable(10),
		Caches: `{item: {table: items, key: "item:{id}"}, page: {table: items, key: "page:{id}", format: opaque}}`,
	})
	e.Fails(1, []string{"warm", "item"}, "not running", "cachesync run")
	e.Fails(2, []string{"warm", "page"}, "warm.request")
	e.Start()
	e.Wait()
	e.Stop()
	if result := e.Try("warm", "item"); result.Code != 0 || !strings.Contains(result.Stderr, "not running") || !strings.Contains(result.Stdout, "Loaded 10 of 10 keys") {
		t.Errorf("got %+v", result)
	}
	e.SQL("UPDATE items SET n = 1 WHERE id = 1")
	e.Start()
	if c := e.WantRight("item"); c.Right != 9 {
		t.Errorf("got %v", c)
	}
}

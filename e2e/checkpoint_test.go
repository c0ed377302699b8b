package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/move"
	"github.com/cachesync/cachesync/internal/status"
	"github.com/cachesync/cachesync/internal/testserver"
)

func shownCheckpoint(e *harness.Env) (shown status.Stream) {
	e.JSON(&shown, "checkpoint", "show")
	return shown
}

func TestCheckpointChangesLeaveNoStaleKey(t *testing.T) {
	harness.BothRoutes(t, commandsSetup(), func(t *testing.T, e *harness.Env) {
		e.Fails(1, []string{"checkpoint", "export"}, "no checkpoint")
		e.Start()
		e.Wait()
		file := filepath.Join(e.Dir, "checkpoint.json")
		e.Run("checkpoint", "export", file)
		e.Fails(1, []string{"checkpoint", "export", file}, "exists")
		e.Fill()
		e.SQL("UPDATE users SET name = 'one'")
		e.SQL("UPDATE users SET name = 'two'")
		e.WantPresent()

		// Back, with the daemon running.
		e.Fails(2, []string{"checkpoint", "import", file}, "This goes back", "no terminal")
		before := shownCheckpoint(e)
		var plan move.Plan
		if e.JSON(&plan, "checkpoint", "import", file, "--yes"); !plan.Made || before.Move != nil {
			t.Fatalf("the move was made without --yes, or not with it: %+v", plan)
		}
		if after := shownCheckpoint(e); after.Move != nil || after.Capture.Term <= before.Capture.Term {
			t.Errorf("import returned before its term began: %+v", after.Capture)
		}
		e.WantPresent()

		// Ahead, with it stopped.
		e.Stop()
		e.SQL("UPDATE users SET name = 'skipped'; DELETE FROM tags")
		if out := e.Run("checkpoint", "reset", "--yes"); !strings.Contains(out, "skips ahead") || !strings.Contains(out, "when it starts") {
			t.Errorf("reset printed %s", out)
		}
		if shown := shownCheckpoint(e); shown.Move == nil || shown.Capture.Position != shown.Move.Position {
			t.Errorf("show does not give the requested move as the capture's start: %+v", shown)
		}
		e.Fails(0, []string{"checkpoint", "show"}, "will start at", "PARTITION", "the daemon is not running")
		e.Start()
		e.WantPresent()

		reasons := []string{"first start", "imported by an operator", "reset by an operator"}
		e.NewNode("{}").Fails(0, []string{"checkpoint", "history"}, reasons...)
		e.Stop()
		e.RedisServer.Kill(t)
		e.Fails(1, []string{"checkpoint", "history"}, append(reasons, "cannot reach Redis")...)
		if shown := shownCheckpoint(e); shown.Capture == nil {
			t.Error("without Redis, show should read the store")
		}
	})
}

func TestCheckpointTargets(t *testing.T) {
	t.Parallel()
	setup := commandsSetup()
	setup.PrivateMySQL = true
	e := harness.New(t, setup)
	present := func() *status.Point { return shownCheckpoint(e).MySQL }
	purged := present()
	e.SQL("UPDATE users SET name = 'purged'; FLUSH BINARY LOGS")
	e.Eventually("the first binlog to be purged", func() error {
		e.SQL("PURGE BINARY LOGS TO '" + present().Position.File + "'")
		var oldest, size string
		rows := e.DB.QueryRow("SHOW BINLOG EVENTS LIMIT 1")
		if err := rows.Scan(&oldest, &size, &size, &size, &size, &size); err != nil || oldest != purged.Position.File {
			return err
		}
		return os.ErrExist
	})
	e.SQL("UPDATE users SET name = 'before'")
	var middle *status.Point
	written := present().Time
	e.Eventually("the next second, as MariaDB logs no finer times", func() error {
		if middle = present(); middle.Time.Unix() == written.Unix() {
			return os.ErrDeadlineExceeded
		}
		return nil
	})
	e.SQL("UPDATE users SET name = 'after'; FLUSH BINARY LOGS; UPDATE users SET name = 'last'")
	end := present()

	targets := [][]string{
		{"--position", middle.Position.String()},
		{"--time", middle.Time.Format("2006-01-02 15:04:05.999999")},
	}
	if middle.GTID != "" {
		targets = append(targets, []string{"--gtid", middle.GTID})
		if e.Fails(1, []string{"checkpoint", "set", "--yes", "--gtid", purged.GTID}, "cannot serve"); strings.Contains(middle.GTID, ":") {
			e.Fails(1, []string{"checkpoint", "set", "--yes", "--gtid", end.GTID + ",3e11fa47-71ca-11e1-9e33-c80aa9429562:1"}, "has not executed")
		}
		want := end.Position.String()
		if e.DB.Server.MariaDB { // some time after a rotation it logs an event of its own, which moves the end
			want = end.Position.File
		}
		e.Fails(0, []string{"checkpoint", "set", "--yes", "--gtid", end.GTID}, want)
	}
	for _, target := range targets {
		var plan move.Plan
		if e.JSON(&plan, append([]string{"checkpoint", "set", "--yes"}, target...)...); plan.To == nil || plan.To.Position != middle.Position || plan.To.GTID != middle.GTID {
			t.Errorf("set %v led to %v, want %v", target, plan.To, middle)
		}
	}

	inside, beyond := middle.Position, end.Position
	inside.Offset++
	beyond.Offset += 1 << 20
	for _, refusal := range []struct {
		code              int
		flag, value, text string
	}{
		{1, "--position", purged.Position.String(), "purged"},
		{1, "--position", beyond.String(), "beyond the end"},
		{1, "--position", inside.String(), "the nearest are " + middle.Position.String()},
		{1, "--position", "other" + middle.Position.String(), "no binlog named"},
		{1, "--time", "2001-01-01 00:00", "before the oldest"},
		{1, "--time", "2999-01-01T00:00:00+01:00", "future"},
		{1, "--gtid", "nonsense", ""},
		{2, "--position", "12", "FILE:OFFSET"},
		{2, "--time", "01/02/2027", "not a time"},
	} {
		e.Fails(refusal.code, []string{"checkpoint", "set", "--yes", refusal.flag, refusal.value}, refusal.text)
	}
	file := filepath.Join(e.Dir, "checkpoint.json")
	for content, text := range map[string]string{
		`{"version":2}`: "newer cachesync",
		`{"version":1}`: "not a file that",
		"\ufeff" + `{"version":1,"data":{"server":"other","position":{"file":"binlog.000002","offset":4}}}`: "another server",
	} {
		testserver.Must(t, os.WriteFile(file, []byte(content), 0o600))
		e.Fails(1, []string{"checkpoint", "import", "--yes", file}, text)
	}
	if shown := shownCheckpoint(e); shown.Capture.Position != middle.Position {
		t.Errorf("a refused change moved the checkpoint to %v", shown.Capture)
	}
	e.Start()
	e.WantPresent("user") // the replay covers every row
}

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

// notes has a rewritten cache, and an opaque one whose key shows whether there was a resync.
var notes = harness.Setup{
	Schema: `CREATE TABLE notes (id INT PRIMARY KEY, body VARCHAR(300)); CREATE TABLE other (id INT PRIMARY KEY AUTO_INCREMENT);
		INSERT INTO notes VALUES (1, 'a'), (2, 'a'), (3, 'a'), (99, 'never changed')`,
	Caches: `
note: {table: notes, key: "note:{id}", mode: rewrite, ttl: never}
page: {table: notes, key: "page:{id}", format: opaque}`,
	PrivateMySQL: true,
}

// startNotes starts the daemon with every row cached.
func startNotes(e *harness.Env) {
	e.Start()
	e.Wait()
	e.Fill("note", "page")
}

// wantNotes checks the caches, and whether they were resynced. The stream must flow on.
func wantNotes(t *testing.T, e *harness.Env, resynced bool) {
	t.Helper()
	e.WantRight("note", "page")
	if emptied := e.Value("page:99") == ""; emptied != resynced {
		t.Fatalf("resynced: %v, want %v", emptied, resynced)
	}
	e.SQL("UPDATE notes SET body = UUID() WHERE id <> 99")
	e.WantPresent("note")
}

func purgeLogs(t *testing.T, db *testserver.Database) {
	db.Run(t, "FLUSH BINARY LOGS")
	testserver.Eventually(t, "one binlog to be left", func() error {
		rows, err := db.Query("SHOW BINARY LOGS")
		testserver.Must(t, err)
		defer rows.Close()
		columns, _ := rows.Columns()
		var names []string
		for rows.Next() {
			var name string
			testserver.Must(t, rows.Scan([]any{&name, new(string), new(string)}[:len(columns)]...))
			names = append(names, name)
		}
		if len(names) == 1 {
			return nil
		}
		db.Run(t, "PURGE BINARY LOGS TO '"+names[len(names)-1]+"'")
		return fmt.Errorf("there are %v", names)
	})
}

func TestPurgedBinlogs(t *testing.T) {
	setup := notes
	setup.MySQLFlags = testserver.NoGTIDs
	harness.BothRoutes(t, setup, func(t *testing.T, e *harness.Env) {
		startNotes(e)
		e.SQL("INSERT INTO other VALUES (); FLUSH BINARY LOGS; INSERT INTO other VALUES ()")
		purgeLogs(t, e.DB)
		e.Wait()
		e.Stop()
		e.Start()
		wantNotes(t, e, false) // the checkpoint moved on while only unwatched tables changed

		e.Stop()
		e.SQL("UPDATE notes SET body = 'unseen' WHERE id = 1; DELETE FROM notes WHERE id = 2")
		purgeLogs(t, e.DB)
		e.Start()
		wantNotes(t, e, true)
		e.AwaitLog("resync", "cannot serve its binlog")
	})
}

func TestPurgedBinlogsWithGTIDs(t *testing.T) {
	t.Parallel()
	e := harness.New(t, notes)
	startNotes(e)
	e.Stop()
	purgeLogs(t, e.DB)
	e.Start()
	wantNotes(t, e, false) // the checkpoint's file is gone, but GTIDs show that nothing was in the rest of it

	e.Stop()
	e.SQL("UPDATE notes SET body = 'unseen' WHERE id = 1")
	purgeLogs(t, e.DB)
	e.Start()
	wantNotes(t, e, true)
}

func TestResetBinlog(t *testing.T) {
	harness.BothRoutes(t, notes, func(t *testing.T, e *harness.Env) {
		reset := "RESET BINARY LOGS AND GTIDS"
		if e.DB.Server.MariaDB || strings.HasPrefix(e.DB.Server.Version, "8.0") {
			reset = "RESET MASTER"
		}
		startNotes(e)
		e.Stop()
		e.SQL("UPDATE notes SET body = 'unseen' WHERE id = 1; DO SLEEP(1)") // files are told apart by the second of their making
		e.SQL(reset)
		e.SQL(strings.Repeat("INSERT INTO other VALUES ();", 100)) // the new file grows past the checkpoint
		e.Start()
		wantNotes(t, e, true)
	})
}

func TestTrimmedTopic(t *testing.T) {
	t.Parallel()
	setup := notes
	setup.Kafka = true
	e := harness.New(t, setup)
	capture := e.NewNode("")
	capture.Start("--roles", "capture")
	e.Start("--roles", "apply")
	e.Wait()
	e.Fill("note", "page")
	e.Stop()

	e.SQL("UPDATE notes SET body = 'trimmed away' WHERE id <> 99")
	e.Eventually("the capture to pass the update", func() error {
		var status struct{ Nodes []struct{ Captured int } }
		if capture.JSON(&status, "status"); len(status.Nodes) != 1 || status.Nodes[0].Captured < 3 {
			return fmt.Errorf("status is %+v", status)
		}
		return nil
	})
	capture.Stop()
	e.Kafka.Trim(t, e.Name+".changes")
	capture.Start("--roles", "capture")
	e.Start("--roles", "apply")
	wantNotes(t, e, true)
	e.AwaitLog("resync", "trimmed")
}

// replicate starts a replica of the deployment's server, whose binlog has lower file numbers.
func replicate(t *testing.T, e *harness.Env) (replica *testserver.Database, catchUp func()) {
	source, server := e.DB.Server, testserver.StartMySQL(t, "--server-id=77", "--log-slave-updates")
	port := testserver.Port(source.Addr)
	wait, position := "SELECT WAIT_FOR_EXECUTED_GTID_SET(?, 60)", "SELECT @@global.gtid_executed"
	if server.MariaDB {
		server.Root.Run(t, "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = "+port+", MASTER_USER = 'root', MASTER_USE_GTID = slave_pos; START REPLICA")
		wait, position = "SELECT MASTER_GTID_WAIT(?, 60)", "SELECT @@gtid_binlog_pos"
	} else {
		server.Root.Run(t, "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = "+port+
			", SOURCE_USER = 'root', SOURCE_AUTO_POSITION = 1, GET_SOURCE_PUBLIC_KEY = 1; START REPLICA")
	}
	catchUp = func() {
		if server.Root.Text(t, wait, source.Root.Text(t, position)) != "0" {
			t.Fatal("the replica did not catch up")
		}
	}
	catchUp()
	source.Root.Run(t, strings.Repeat("FLUSH LOCAL BINARY LOGS;", 5))
	return server.Open(t, e.DB.Name), catchUp
}

func TestFailover(t *testing.T) {
	harness.BothRoutes(t, notes, func(t *testing.T, e *harness.Env) {
		replica, catchUp := replicate(t, e)
		proxy := e.ProxyMySQL()
		startNotes(e)
		e.SQL("UPDATE notes SET body = 'before' WHERE id = 1")
		e.Wait()
		e.Stop()
		e.SQL("UPDATE notes SET body = 'only the replica can tell' WHERE id = 2")
		catchUp()
		replica.Run(t, "STOP REPLICA")
		e.DB = replica
		proxy.Retarget(replica.Server.Addr)
		e.Start()
		wantNotes(t, e, false)
	})
}

func TestFailoverThatLosesATransaction(t *testing.T) {
	harness.BothRoutes(t, notes, func(t *testing.T, e *harness.Env) {
		replica, catchUp := replicate(t, e)
		proxy := e.ProxyMySQL()
		startNotes(e)
		catchUp()
		replica.Run(t, "STOP REPLICA")
		e.SQL("UPDATE notes SET body = 'lost' WHERE id = 1; INSERT INTO notes VALUES (4, 'lost')")
		e.WantPresent("note")
		e.DB = replica
		proxy.Retarget(replica.Server.Addr) // the old server still answers on the connections that it has
		e.SQL("UPDATE notes SET body = 'after' WHERE id = 2")
		wantNotes(t, e, true)
	})
}

func TestSilentProxy(t *testing.T) {
	t.Parallel()
	e := harness.New(t, notes)
	proxy := e.ProxyMySQL()
	startNotes(e)
	proxy.Hold(testserver.BothWays)
	e.SQL("UPDATE notes SET body = 'meanwhile' WHERE id = 1")
	e.AwaitLog("failing", "stream")
	wantNotes(t, e, false)
}

// The transaction is too large to hold, so it is read twice, and the crash comes in the middle of it.
func TestKillInsideALargeTransaction(t *testing.T) {
	harness.BothRoutes(t, notes, func(t *testing.T, e *harness.Env) {
		startNotes(e)
		redis := e.ProxyRedis()
		e.Stop()
		e.Start()
		digits := "(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"
		redis.HoldAt(t, "note:109", func() {
			e.SQL(strings.ReplaceAll(`INSERT INTO notes SELECT 100000 + e.d * 10000 + a.d * 1000 + b.d * 100 + c.d * 10 + d.d n, REPEAT('x', 250)
				FROM (SELECT 0 d UNION SELECT 1) e, D a, D b, D c, D d ORDER BY n`, " D ", " "+digits+" "))
		})
		e.Kill()
		redis.Cut()
		if len(e.Keys("note:1?????")) == 20000 {
			t.Fatal("the crash came too late")
		}
		e.Start()
		if got := e.WantPresent("note"); got.Right != 20004 || e.Value("page:99") == "" {
			t.Errorf("%v, and resynced: %v", got, e.Value("page:99") == "")
		}
	})
}

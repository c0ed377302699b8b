package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/status"
)

// commandsSetup is the deployment that the tests of the operator's commands start from.
func commandsSetup() harness.Setup {
	return harness.Setup{
		Schema: `CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(64));
			CREATE TABLE tags (id INT PRIMARY KEY, label VARCHAR(64));
			INSERT INTO users VALUES (1, 'Ada'), (2, 'Bob'), (3, 'Cy');
			INSERT INTO tags VALUES (1, 'new'), (2, 'old')`,
		Caches: `{user: {table: users, key: "user:{id}", mode: rewrite}, tag: {table: tags, key: "tag:{id}", format: hash}}`,
	}
}

// awaitCommand runs a command until it exits with that code and prints each of the texts.
func awaitCommand(e *harness.Env, code int, args []string, texts ...string) {
	e.Eventually(fmt.Sprint(args, " to exit ", code, " with ", texts), func() error {
		result := e.Try(args...)
		matches := result.Code == code
		for _, text := range texts {
			matches = matches && strings.Contains(result.Output(), text)
		}
		if !matches {
			return fmt.Errorf("exit %d:\n%s", result.Code, result.Output())
		}
		return nil
	})
}

func TestStatusFollowsTheDeployment(t *testing.T) {
	harness.BothRoutes(t, commandsSetup(), func(t *testing.T, e *harness.Env) {
		command := []string{"status"}
		e.Fails(1, command, "the daemon is not running", "cachesync run")
		e.Start()
		e.SQL("INSERT INTO users VALUES (4, 'Di')")
		e.Wait()
		awaitCommand(e, 0, command, "All is well", "capturing", "user:{id}", "left at the checkpoint")

		var report status.Report
		e.JSON(&report, command...)
		if len(report.Nodes) != 1 || report.Lag == nil || report.Capture == nil || len(report.Partitions) == 0 ||
			(report.Partitions[0].LagRecords != nil) != (e.Kafka != nil) {
			t.Errorf("the report is incomplete: %+v", report)
		}

		e.SQL("ALTER TABLE tags RENAME COLUMN id TO number")
		e.Configure(`caches: {user: {exclude: [name]}}`)
		e.Stop()
		e.Fails(1, command, "the daemon is not running", "cache tag: ", "it does not capture cache user as defined here")
		if e.JSON(&report, command...); report.Caches[0].State != status.Stopped || report.Caches[1].State != status.Stopped {
			t.Errorf("both caches should be stopped: %+v", report.Caches)
		}
	})
}

func TestStatusShowsWhatItCanWithoutAServer(t *testing.T) {
	t.Parallel()
	e := harness.New(t, commandsSetup())
	mysql, redis := e.ProxyMySQL(), e.ProxyRedis()
	e.Start()
	e.Wait()

	mysql.Retarget("")
	mysql.Cut()
	awaitCommand(e, 1, []string{"status"}, "cannot reach MySQL", "has been failing for", "Capture  binlog.")
	e.Kill()
	redis.Retarget("")
	e.Fails(1, []string{"status"}, "cannot reach MySQL", "cannot reach Redis", "user:{id}")
}

func TestStatusTellsAStartFromAStandby(t *testing.T) {
	t.Parallel()
	e := harness.New(t, commandsSetup())
	mysql := e.ProxyMySQL()
	mysql.Retarget("")
	e.Launch()
	awaitCommand(e, 1, []string{"status"}, " starting ")
	mysql.Retarget(e.DB.Server.Addr)
	e.AwaitHTTP("/readyz", http.StatusOK)
	e.NewNode("").Start()
	awaitCommand(e, 0, []string{"status"}, "  capturing, applying 1 partition ", " standing by ")
}

func TestStatusDoesNotWaitForALockedTable(t *testing.T) {
	t.Parallel()
	e := harness.New(t, commandsSetup())
	e.Start()
	e.Wait()
	e.DB.Session(t).Run(t, "LOCK TABLES users WRITE")
	awaitCommand(e, 0, []string{"status"}, "All is well", "ok: not checked against the schema, as a table of cache user is locked")
}

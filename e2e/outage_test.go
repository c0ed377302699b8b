package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

func TestOutageIsReportedAndLosesNothing(t *testing.T) {
	setup := clockSetup
	setup.PrivateMySQL, setup.PrivateKafka = true, true
	harness.BothRoutes(t, setup, func(t *testing.T, e *harness.Env) {
		mysql := e.ProxyMySQL() // The application can still write while the daemon is cut off.
		startClock(e)

		outage := func(name string, begin, end func()) {
			t.Logf("%s goes down", name)
			begin()
			e.SQL("INSERT INTO clock SELECT MAX(id) + 1, 0 FROM clock")
			e.AwaitLog("level=error", name)
			e.AwaitHTTP("/healthz", http.StatusOK)
			e.Fails(1, []string{"wait", "--timeout", "300ms"})
			end()
			e.WantPresent()
			e.AwaitHTTP("/readyz", http.StatusOK)
		}
		outage("mysql", func() { mysql.Retarget(""); mysql.Cut() }, func() { mysql.Retarget(e.DB.Server.Addr) })
		outage("redis", func() {
			testserver.Must(t, e.Redis.Save(t.Context()).Err())
			e.RedisServer.Kill(t)
		}, func() { e.RedisServer.Start(t) })
		if e.Kafka != nil {
			outage("kafka", func() { e.Kafka.Kill(t) }, func() { e.Kafka.Start(t) })
		}
	})
}

func TestReadyMeansThatNoCommitIsMissed(t *testing.T) {
	harness.BothRoutes(t, clockSetup, func(t *testing.T, e *harness.Env) {
		mysql := e.ProxyMySQL()
		mysql.Retarget("")
		e.Launch()
		e.AwaitHTTP("/healthz", http.StatusOK)
		e.AwaitLog("level=error", "mysql")
		if status, body := e.HTTP("/readyz"); status != http.StatusServiceUnavailable {
			t.Fatalf("before the daemon has ever reached MySQL, /readyz answers %d %s", status, body)
		}

		mysql.Retarget(e.DB.Server.Addr)
		e.AwaitHTTP("/readyz", http.StatusOK)
		e.Kill()
		e.SQL("INSERT INTO clock VALUES (1, 1)")
		e.Start()
		e.WantPresent()
	})
}

func TestBadConfigurationNamesItsLine(t *testing.T) {
	t.Parallel()
	e := harness.New(t, clockSetup)
	servers := fmt.Sprintf("mysql:\n  dsn: %s\nredis:\n  url: %s\n", e.DB.DSN, e.RedisServer.URL)
	path := filepath.Join(e.Dir, "bad.yaml")
	run := []string{"run", "--config", path}

	e.Fails(2, run, "bad.yaml")
	for line, want := range map[string]string{
		"formt: hash":           "format",
		"mode: overwrite":       "rewrite",
		"ttl: soon":             "duration",
		"ttl: ${NO_SUCH_VALUE}": "NO_SUCH_VALUE",
	} {
		text := servers + "caches:\n  clock:\n    table: clock\n    key: clock:{id}\n    " + line + "\n"
		testserver.Must(t, os.WriteFile(path, []byte(text), 0o600))
		e.Fails(2, run, "bad.yaml:9", want)
	}
}

func TestBadServerSettingsNameTheirFix(t *testing.T) {
	t.Parallel()
	setup := clockSetup
	setup.MySQLFlags = []string{"--binlog-format=STATEMENT", "--binlog-row-metadata=MINIMAL"}
	e := harness.New(t, setup)

	e.Launch()
	e.AwaitLog("SET ", "binlog_format", "ROW")
	e.AwaitLog("SET ", "binlog_row_metadata", "FULL")
	if status, _ := e.HTTP("/readyz"); status == http.StatusOK {
		t.Fatal("the daemon is ready, though it cannot capture")
	}
	e.Kill()

	e.SQL("SET GLOBAL binlog_format = ROW, GLOBAL binlog_row_metadata = FULL")
	e.DB = e.DB.Session(t) // Open connections keep their format.
	startClock(e)
}

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/doctor"
	"github.com/cachesync/cachesync/internal/testserver"
)

// doctorFinding returns the one finding whose problem has the text.
func doctorFinding(t *testing.T, e *harness.Env, severity doctor.Severity, text string) doctor.Finding {
	t.Helper()
	var report doctor.Report
	e.JSON(&report, "doctor")
	i := slices.IndexFunc(report.Findings, func(f doctor.Finding) bool { return f.Severity == severity && strings.Contains(f.Problem, text) })
	if i < 0 {
		t.Fatalf("no %s says %q: %+v", severity, text, report.Findings)
	}
	return report.Findings[i]
}

func applyRedisFix(t *testing.T, e *harness.Env, statement string) {
	t.Helper()
	var command []any
	for word := range strings.FieldsSeq(statement) {
		command = append(command, word)
	}
	testserver.Must(t, e.Redis.Do(t.Context(), command...).Err())
}

func TestDoctorsFixesWork(t *testing.T) {
	t.Parallel()
	setup := commandsSetup()
	setup.MySQLFlags = []string{"--binlog-row-metadata=MINIMAL"}
	setup.RedisFlags = []string{"--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru"}
	e := harness.New(t, setup)
	e.Configure(fmt.Sprintf("redis: {url: 'redis://app:secret@%s'}", e.RedisServer.Addr))
	e.Fails(1, []string{"doctor"}, "refused the user or password", "binlog_row_metadata")
	e.SQL(doctorFinding(t, e, doctor.Error, "binlog_row_metadata").Fix)

	applyRedisFix(t, e, "ACL SETUSER app on >secret ~tag:* ~"+e.Name+":* +@all -scan")
	fix := doctorFinding(t, e, doctor.Error, "may not use keys user:*, SCAN;").Fix
	applyRedisFix(t, e, "ACL SETUSER app resetkeys -@all")
	if again := doctorFinding(t, e, doctor.Error, "user app may not use").Fix; again != fix {
		t.Errorf("the fixes differ:\n%s\n%s", fix, again)
	}
	applyRedisFix(t, e, fix)
	applyRedisFix(t, e, doctorFinding(t, e, doctor.Warning, "allkeys-lru").Fix)
	if out := e.Run("doctor"); strings.Contains(out, "WARNING") || len(e.Keys("*")) > 0 {
		t.Errorf("doctor still warns, or wrote %v:\n%s", e.Keys("*"), out)
	}

	// Exactly those permissions are enough.
	applyRedisFix(t, e, "ACL LOG RESET")
	e.Start()
	e.SQL("UPDATE users SET name = 'x'; TRUNCATE tags")
	e.WantPresent()
	e.Run("verify")
	e.Run("evict", "user", "--yes")
	for _, refused := range e.Redis.ACLLog(t.Context(), 10).Val() {
		t.Errorf("Redis refused %s: %s", refused.Reason, refused.Object)
	}
}

func TestDoctorExaminesCaches(t *testing.T) {
	t.Parallel()
	e := harness.New(t, harness.Setup{
		Schema: `CREATE TABLE users (id INT PRIMARY KEY);
			CREATE TABLE orders (id INT PRIMARY KEY, user INT, CONSTRAINT buyer FOREIGN KEY (user) REFERENCES users (id) ON DELETE CASCADE)`,
		Caches: `{user: {table: users, key: "user:{id}"}, order: {table: orders, key: "order:{id}"}, gone: {table: gone, key: "gone:{id}"},
			receipt: {table: orders, key: "receipt:{id}", format: opaque}}`,
		Kafka: true,
	})
	plantKeys(t, e, []any{"set", "user:1", "a pickle"}, []any{"sadd", "order:1", "x"})
	e.Fails(1, []string{"doctor"}, "cache gone: ", "cache user: Redis already has keys", "cache order: Redis already has keys", "opaque")
	if !strings.HasPrefix(e.DB.Text(t, "SELECT VERSION()"), "9.") { // which logs cascades
		cost := doctorFinding(t, e, doctor.Warning, "constraint buyer").Problem
		if !strings.Contains(cost, "resyncs cache order") || !strings.Contains(cost, "empties cache receipt") {
			t.Errorf("the cascade's cost is missing: %s", cost)
		}
	}

	plantKeys(t, e, []any{"flushall"})
	e.Configure("caches: {gone: null}")
	e.Start()
	e.Configure("kafka: {partitions: 11}")
	if fix := doctorFinding(t, e, doctor.Warning, "the file says 11").Fix; !strings.Contains(fix, "--partitions 11") {
		t.Errorf("the fix is %s", fix)
	}
}

func TestDoctorTellsAClusterFromAServer(t *testing.T) {
	t.Parallel()
	e := harness.New(t, commandsSetup())
	e.Configure(fmt.Sprintf("redis: {cluster: [%q]}", e.RedisServer.Addr))
	doctorFinding(t, e, doctor.Error, "the server is not a cluster")

	node := testserver.StartRedis(t, "--cluster-enabled", "yes")
	e.Configure(fmt.Sprintf("redis: {cluster: null, url: 'redis://%s'}", node.Addr))
	doctorFinding(t, e, doctor.Error, "redis.cluster is not set")
}

func TestDoctorFindsWhatOnlyADaemonWouldMeet(t *testing.T) {
	t.Parallel()
	e := harness.New(t, commandsSetup())
	e.Configure(`caches: {user: {write: behind, min: {stok: 0}, local: {preload: "plan = 1"}}, tag: {warm: {where: "live"}}}`)
	e.Fails(1, []string{"doctor"}, "set gateway.listen", `no numeric column "stok"`, "cache user: local.preload: ", "cache tag: warm.where: ")

	e.Configure(`{gateway: {password: "${ONLY_ON_THE_SERVER}"}, caches: {user: {min: null, local: {preload: "id < 3"}}, tag: {warm: {where: "id > 1"}}}}`)
	if out := e.Run("doctor"); !strings.Contains(out, "ONLY_ON_THE_SERVER is not set") || strings.Contains(out, "Ready for") {
		t.Errorf("doctor should warn, and not say that it is ready:\n%s", out)
	}
}

package source

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/schema"
)

// otherMySQL has no GTIDs, and settings that only a restart can change.
var otherMySQL = testserver.Shared(func(t testserver.T) *testserver.MySQL {
	return testserver.StartMySQL(t, slices.Concat(testserver.NoGTIDs, []string{"--log-slave-updates=OFF", "--skip-slave-start"})...)
})

// inspect checks that there is one finding for each phrase, in order. A fatal one's phrase begins with "!".
func inspect(t *testing.T, dsn string, dbs []string, phrases ...string) []Finding {
	t.Helper()
	var caches []config.Definition
	for _, db := range dbs {
		caches = append(caches, config.Definition{Table: schema.TablePattern{DB: db, Name: "users"}})
	}
	findings, err := open(t, dsn).Inspect(t.Context(), caches)
	testserver.Must(t, err)
	if !slices.EqualFunc(findings, phrases, func(f Finding, phrase string) bool {
		phrase, fatal := strings.CutPrefix(phrase, "!")
		return f.Fatal == fatal && strings.Contains(f.Problem, phrase)
	}) {
		t.Fatalf("got %+v, want %q", findings, phrases)
	}
	return findings
}

func TestInspectGivesStatementsThatFixWhatItFinds(t *testing.T) {
	server := otherMySQL(t)
	db := server.NewDatabase(t)
	_, dsn := newUser(t, db)
	db.Run(t, `SET GLOBAL binlog_format = 'MIXED', GLOBAL binlog_row_metadata = 'MINIMAL', GLOBAL binlog_row_image = 'MINIMAL',
		GLOBAL binlog_expire_logs_seconds = 3600`)
	want := []string{"!binlog_format is MIXED", "!binlog_row_metadata is MINIMAL", "binlog_row_image is MINIMAL", "only 1h"}
	if !server.MariaDB {
		db.Run(t, "SET GLOBAL binlog_order_commits = OFF")
		want = append(want, "!binlog_order_commits")
	}
	want = append(want, "!binlog's position", "!may not read the binlog", "!heartbeat", "may not read "+db.Name)
	for _, finding := range inspect(t, dsn, []string{db.Name, db.Name}, want...) {
		db.Run(t, finding.Fix)
	}
	inspect(t, dsn, []string{db.Name})
	if kept, err := open(t, dsn).Retention(t.Context()); err != nil || kept != 7*24*time.Hour {
		t.Errorf("retention %v, %v", kept, err)
	}
	if made := db.Text(t, "SELECT COUNT(*) FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = ?", Heartbeat.DB); made != "0" {
		t.Error("Inspect made the heartbeat's database")
	}

	db.Run(t, "SET GLOBAL read_only = ON")
	defer db.Run(t, "SET GLOBAL read_only = OFF")
	inspect(t, dsn, nil, "!read-only")
}

func TestInspectTriesEachGrantThroughRoles(t *testing.T) {
	db := otherMySQL(t).NewDatabase(t)
	account, dsn := newUser(t, db)
	role, to := db.Name+"_role", " TO "
	if db.Server.MariaDB {
		to = " FOR "
	}
	db.Run(t, fmt.Sprintf(`CREATE ROLE %s; GRANT %[1]s TO %[2]s; SET DEFAULT ROLE %[1]s %[3]s %[2]s;
		GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO %[1]s; GRANT SELECT ON %[4]s.* TO %[1]s;
		GRANT CREATE, SELECT, INSERT, UPDATE ON cachesync.* TO %[1]s`, role, account, to, db.Name))
	inspect(t, dsn, []string{db.Name})
	for _, privilege := range []string{"CREATE", "SELECT", "INSERT", "UPDATE"} {
		db.Run(t, "REVOKE "+privilege+" ON cachesync.* FROM "+role)
		inspect(t, dsn, nil, "!heartbeat")
		db.Run(t, "GRANT "+privilege+" ON cachesync.* TO "+role)
	}
}

func TestInspectFindsAReplicaThatLogsNothing(t *testing.T) {
	replica, primary := otherMySQL(t).Root, testserver.SharedMySQL(t)
	server, err := open(t, replica.DSN).Server(t.Context())
	testserver.Must(t, err)
	sample, err := open(t, primary.Root.DSN).Sample(t.Context())
	testserver.Must(t, err)
	replica.Run(t, fmt.Sprintf(server.wording(
		"CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = %s, MASTER_USER = 'root', MASTER_LOG_FILE = '%s', MASTER_LOG_POS = %d",
		"CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %s, SOURCE_USER = 'root', SOURCE_LOG_FILE = '%s', SOURCE_LOG_POS = %d",
	), testserver.Port(primary.Addr), sample.Position.File, sample.Position.Offset))
	defer replica.Run(t, "STOP REPLICA; RESET REPLICA ALL")
	if server.MariaDB {
		replica.Run(t, "START REPLICA")
		testserver.Eventually(t, "replication to run", func() error {
			var name, value string
			return replica.QueryRow("SHOW GLOBAL STATUS WHERE Variable_name = 'Slave_running' AND Value = 'ON'").Scan(&name, &value)
		})
	}
	inspect(t, replica.DSN, nil, "!is a replica")
}

func TestInspectFindsAGoodServerGood(t *testing.T) {
	inspect(t, testserver.SharedMySQL(t).Root.DSN, []string{"shop", "shop_*"})
}

func TestInspectFindsWhatIsKeptOutOfTheBinlog(t *testing.T) {
	server := testserver.StartMySQL(t, append([]string{"--binlog-ignore-db=shard_1", "--binlog-ignore-db=other"}, testserver.NoGTIDs...)...)
	server.CreateDatabase(t, "shard_1").Run(t, users)
	restart := func(args ...string) {
		server.Kill(t)
		server.Start(t, args...)
	}
	dsn, dbs := server.Root.DSN, []string{"shop", "shard_*"}
	inspect(t, dsn, dbs, "hides DDL", "!binlog_ignore_db keeps database shard_1")

	restart("--binlog-do-db=shop", "--binlog-do-db=shard_1")
	inspect(t, dsn, dbs, "hides DDL", "!binlog_do_db keeps database cachesync")

	restart("--skip-log-bin")
	inspect(t, dsn, dbs, "!log_bin is off")
	_, err := open(t, dsn).Sample(t.Context())
	wantPhrases(t, err, "log_bin is off")
}

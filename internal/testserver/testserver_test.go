package testserver

import (
	"testing"
)

func TestMain(m *testing.M) { Main(m) }

func TestMySQLKeepsItsDataAcrossAKill(t *testing.T) {
	t.Parallel()
	server := StartMySQL(t)
	db := server.NewDatabase(t)
	db.Run(t, "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (7)")
	server.Kill(t)
	server.Start(t)
	if got := db.Text(t, "SELECT CONCAT_WS(' ', id, @@log_bin + 0, @@binlog_format, @@binlog_row_metadata) FROM t"); got != "7 1 ROW FULL" {
		t.Errorf("got %q", got)
	}
}

func TestRedisRestartsFromItsLastSave(t *testing.T) {
	t.Parallel()
	server, ctx := StartRedis(t), t.Context()
	Must(t, server.Client.Set(ctx, "k", "saved", 0).Err())
	Must(t, server.Client.Save(ctx).Err())
	Must(t, server.Client.Set(ctx, "k", "lost", 0).Err())
	server.Freeze(t)
	server.Thaw(t)
	server.Stop(t)
	server.Start(t)
	if got := server.Client.Get(ctx, "k"); got.Val() != "saved" {
		t.Error(got)
	}
}

func TestClusterServesEverySlot(t *testing.T) {
	t.Parallel()
	cluster := StartCluster(t, 3, 1)
	for _, key := range []string{"a", "b", "c"} {
		Must(t, cluster.Client.Set(t.Context(), key, 1, 0).Err())
	}
	for _, node := range cluster.Nodes[:3] {
		if size := node.Client.DBSize(t.Context()); size.Val() != 1 {
			t.Error(size)
		}
	}
}

func TestHeldCommitIsInvisibleUntilReleased(t *testing.T) {
	t.Parallel()
	db := StartMySQL(t).NewDatabase(t)
	db.Run(t, "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (0)")
	for _, want := range []string{"01", "12"} {
		release := db.HoldCommit(t, "UPDATE t SET id = id + 1")
		got := db.Text(t, "SELECT id FROM t")
		release()
		if got += db.Text(t, "SELECT id FROM t"); got != want {
			t.Errorf("saw %q before and after the release, want %q", got, want)
		}
	}
}

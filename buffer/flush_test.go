package buffer

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/internal/write"
)

func TestOnlyTheRefusedWriteIsParked(t *testing.T) {
	f := setUp(t, shop, itemCache)
	f.want(
		"HINCRBY item:2 stock 1", "1",
		"HSET item:2 sku a", "0",
		"HSET item:2 sku c", "0",
		"HINCRBY item:2 stock 1000000", "1000001",
		"HINCRBY item:2 stock 2", "1000003",
		`SET item:3 {"sku":"a","stock":7}`, "0",
		`SET item:4 {"sku":"b"}`, "0",
	)
	f.wantFlushed(allItems, "1:a:0 2:c:3 4:b:0", "item:2 Duplicate", "item:2 constraint", "item:3 Duplicate")
	if n := f.redis.Client.Exists(t.Context(), "item:2", "item:3").Val(); n != 0 {
		t.Errorf("Redis still has %d refused values", n)
	}
	f.want("GET item:3", "", "HINCRBY item:2 stock 1", "4")
}

func TestOrderIsKeptAcrossCaches(t *testing.T) {
	f := setUp(t, shop+`; CREATE TABLE notes (id INT PRIMARY KEY, item INT, body TEXT, FOREIGN KEY (item) REFERENCES items (id) ON DELETE CASCADE)`,
		itemCache+`, note: {table: notes, key: "note:{id}", write: behind}, sku: {table: items, key: "sku:{sku}", write: behind, deletes: true}`)
	const notes = "SELECT GROUP_CONCAT(CONCAT_WS(':', id, item, body) ORDER BY id SEPARATOR ' ') FROM notes"
	f.want(`SET note:1 {"item":1}`, "0", `SET item:3 {}`, "0", `SET note:2 {"item":3}`, "0", "HSET note:1 item 3", "0")
	f.wantFlushed(notes, "1:3 2:3")
	f.want("DEL item:3", "1", `SET item:3 {}`, "0", `SET note:2 {"item":3,"body":"kept"}`, "0")
	f.wantFlushed(notes, "2:3:kept")
	f.want("HSET item:1 stock 1", "0", "HSET sku:a stock 2", "0", "HSET item:1 stock 3", "0", "HSET sku:b stock 4", "0", "HSET item:2 stock 5", "0")
	f.wantFlushed(allItems, "1:a:3 2:b:5 3:0")
}

func TestAKeyNamesExactlyItsRow(t *testing.T) {
	f := setUp(t, shop, itemCache+`, sku: {table: items, key: "sku:{sku}", write: behind, deletes: true}`)
	f.want(
		"HSET sku:A stock 1", "-no such row", "DEL sku:A", "0", `SET item:01 {}`, "-no row", `SET sku:A {"id":9}`, "0",
		"HSET sku:b stock 1", "0", "DEL sku:a", "1",
	)
	f.db.Run(t, "UPDATE items SET sku = UPPER(sku)")
	f.db.Run(t, "UPDATE items SET sku = 'ä' WHERE id = 1")
	f.wantFlushed(allItems, "1:ä:0 2:B:0", "sku:A Duplicate", "sku:b no longer exists")
}

func TestWritesMeetAnAlteredTable(t *testing.T) {
	f := setUp(t, `CREATE TABLE items (id INT PRIMARY KEY, sku VARCHAR(8), stock INT, old INT); CREATE TABLE gone (id INT PRIMARY KEY);
		INSERT INTO items VALUES (1, 'a', 0, 0), (2, 'b', 0, 0), (3, 'c', 0, 0)`, itemCache+`, gone: {table: gone, key: "gone:{id}", write: behind}`)
	f.want("HSET item:1 old 1", "0", "HSET item:1 sku longer", "0", "HINCRBY item:1 stock 4", "4",
		"HINCRBY item:2 stock 1", "1", "HINCRBY item:3 stock 1", "1", "SET gone:1 {}", "0")
	f.sql(`ALTER TABLE items DROP old, MODIFY sku VARCHAR(2), ADD new INT FIRST; DROP TABLE gone;
		DELETE FROM items WHERE id = 2; UPDATE items SET stock = NULL WHERE id = 3`, "item:1")
	f.want("HSET item:1 new 1", "1")
	f.wantFlushed(allItems, "1:a:4 3:c", "item:1 column old", "item:1 2 characters", "item:2 no longer exists", "item:3 NULL", "gone:1 does not exist")
	f.db.Run(t, "CREATE TABLE gone (id INT PRIMARY KEY)")
	if reason, err := f.Retry(t.Context(), 6); reason != "" || err != nil || f.db.Text(t, "SELECT id FROM gone") != "1" {
		t.Errorf("retry: %q and %v", reason, err)
	}
}

// Merged writes must end as they would one by one, the refusals included.
func TestMergingChangesNothing(t *testing.T) {
	f := setUp(t, shop+"; CREATE TABLE twins LIKE items; INSERT INTO twins SELECT * FROM items", itemCache)
	random, refused := rand.New(rand.NewPCG(1, 2)), 0
	for range 12 {
		for range 50 {
			id, sku, n := 1+random.IntN(6), string(rune('a'+random.IntN(10))), random.IntN(100)
			choice := [][2]string{
				{fmt.Sprintf("HINCRBY item:%d stock %d", id, n-50), fmt.Sprintf("UPDATE twins SET stock = stock + %d WHERE id = %d", n-50, id)},
				{fmt.Sprintf("HSET item:%d stock %d", id, n), fmt.Sprintf("UPDATE twins SET stock = %d WHERE id = %d", n, id)},
				{fmt.Sprintf("HSET item:%d sku %s", id, sku), fmt.Sprintf("UPDATE twins SET sku = '%s' WHERE id = %d", sku, id)},
				{fmt.Sprintf(`SET item:%d {"stock":%d}`, id, n), fmt.Sprintf("INSERT INTO twins (id, stock) VALUES (%d, %d) ON DUPLICATE KEY UPDATE stock = %[2]d", id, n)},
				{fmt.Sprintf("DEL item:%d", id), fmt.Sprintf("DELETE FROM twins WHERE id = %d", id)},
			}[[]int{0, 0, 0, 0, 1, 2, 2, 3, 3, 4}[random.IntN(10)]]
			f.say(choice[0])
			if _, err := f.db.Exec(choice[1]); err != nil {
				refused++
			}
		}
		f.flush()
		status, _ := f.Status()
		if got, want := f.db.Text(t, allItems), f.db.Text(t, strings.Replace(allItems, "items", "twins", 1)); got != want || status.Parked != uint64(refused) {
			t.Fatalf("MySQL has %s with %d parked, want %s with %d", got, status.Parked, want, refused)
		}
	}
}

// holdCommit starts a flush, and keeps its COMMIT from MySQL. finish waits for the flush to end.
func (f *fixture) holdCommit() (finish func()) {
	var flushing sync.WaitGroup
	f.mysql.HoldAt(f.t, "COMMIT", func() { flushing.Go(func() { _ = f.Drain(f.t.Context()) }) })
	return flushing.Wait
}

func TestACommitWhoseReplyIsLostCountsOnce(t *testing.T) {
	f := setUp(t, shop, itemCache)
	f.want("HINCRBY item:1 stock 5", "5")
	finish := f.holdCommit()
	f.want("HINCRBY item:1 stock 1", "6")
	f.mysql.Hold(testserver.ToClient)
	f.mysql.Pass(testserver.ToServer)
	testserver.Eventually(t, "the commit", func() error {
		if f.db.Text(t, allItems) != "1:a:5 2:b:0" {
			return errors.New("not yet")
		}
		return nil
	})
	// MySQL has the first increment, and the flusher does not know. Only the row's own snapshot can tell.
	f.Source.Reconnect()
	f.sql("DO 0", "item:1")
	f.want("GET item:1", `{"id":1,"sku":"a","stock":6}`)
	f.mysql.Cut()
	finish()
	f.wantFlushed(allItems, "1:a:6 2:b:0")
}

func TestAParkedWriteOfAFailedFlushIsTriedAgain(t *testing.T) {
	f := setUp(t, shop, itemCache)
	f.want("HSET item:2 sku a", "0")
	finish := f.holdCommit()
	f.cutMySQL()
	f.db.Run(t, "UPDATE items SET sku = 'z' WHERE id = 1")
	f.restoreMySQL()
	finish()
	f.wantFlushed(allItems, "1:z:0 2:a:0")
}

func TestFlushOutlastsADeadlockAndReadOnly(t *testing.T) {
	f := setUp(t, shop, itemCache, func(f *fixture) { f.db = testserver.StartMySQL(f.t).CreateDatabase(f.t, f.db.Name) })
	f.want("HINCRBY item:1 stock 1", "1", "HINCRBY item:2 stock 1", "1")
	rival := f.db.Session(t) // heavier than the flush, so that it wins
	rival.Run(t, "BEGIN; UPDATE items SET stock = 10 WHERE id = 2")
	for id := range 50 {
		rival.Run(t, "INSERT INTO items (id) VALUES (?)", 10+id)
	}
	failed := make(chan error)
	go func() { failed <- f.step(t.Context(), func() {}, true) }()
	testserver.Eventually(t, "the flush to wait", func() error {
		if f.db.Text(t, "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE INFO LIKE '%FOR UPDATE' AND TIME > 0") == "0" {
			return errors.New("not yet")
		}
		return nil
	})
	rival.Run(t, "UPDATE items SET stock = 10 WHERE id = 1; DELETE FROM items WHERE id >= 10; COMMIT")
	if err := <-failed; err == nil || !strings.Contains(err.Error(), "Deadlock") {
		t.Fatalf("the flush ended with %v", err)
	}
	if !f.db.Server.MariaDB { // where root may always write
		f.db.Run(t, "SET GLOBAL super_read_only = ON")
		if err := f.step(t.Context(), func() {}, true); !errors.Is(err, write.ErrUnavailable) {
			t.Fatalf("a flush to a read-only server ended with %v", err)
		}
		f.sql("DO 0", "item:1")
		f.want("HINCRBY item:1 stock 0", "11")
		f.db.Run(t, "SET GLOBAL read_only = OFF")
	}
	f.wantFlushed(allItems, "1:a:11 2:b:11")
}

func TestAReplacedOwnerIsShutOut(t *testing.T) {
	f := setUp(t, shop, itemCache)
	f.want("@a HINCRBY item:1 stock 1", "1")
	f.flush()
	f.want("HINCRBY item:1 stock 10", "11")
	unlock, _ := f.lock(context.Background()) // it does not look at the books meanwhile
	other := f.rival(newDisk())
	other.want("HINCRBY item:1 stock 100", "-does not own")
	testserver.Must(t, other.Adopt(t.Context()))
	testserver.Must(t, f.flushBatch(t.Context(), nil))
	unlock()
	other.want("@a HINCRBY item:1 stock 1", "1", "HINCRBY item:1 stock 100", "101")
	other.flush()
	f.wantFlushed(allItems, "1:a:101 2:b:0", "item:1 took the buffer over")
	f.want("HINCRBY item:1 stock 1", "-does not own")
}

func TestACopyOfTheStoreCannotHideWrites(t *testing.T) {
	f := setUp(t, shop, itemCache)
	copied := powerLoss(f.disk)
	f.want("HINCRBY item:1 stock 1", "1")
	unlock, _ := f.lock(context.Background())
	other := f.rival(copied)
	other.want("HINCRBY item:2 stock 2", "2")
	other.flush()
	unlock()
	f.wantFlushed(allItems, "1:a:0 2:b:2", "item:1 took the buffer over")
}

func TestLostBooksRepeatNothing(t *testing.T) {
	f := setUp(t, shop, itemCache)
	f.want("HINCRBY item:1 stock 1", "1")
	f.flush()
	f.want("HINCRBY item:1 stock 10", "11")
	f.db.Run(t, "DELETE o, b FROM cachesync.owners o JOIN cachesync.buffers b USING (name) WHERE name = ?", f.Config.Name)
	f.wantFlushed(allItems, "1:a:11 2:b:0")
}

func TestARetryThatAFailoverLostIsParkedAgain(t *testing.T) {
	f := setUp(t, shop, itemCache)
	f.want("HSET item:1 sku b", "0", `SET item:3 {"sku":"a"}`, "0")
	f.wantFlushed(allItems, "1:a:0 2:b:0", "item:1 Duplicate", "item:3 Duplicate")
	f.sql("UPDATE items SET sku = 'c' WHERE id = 2")
	f.retry(1)
	f.retry(2)
	f.wantFlushed(allItems, "1:b:0 2:c:0 3:a:0")

	f.db.Run(t, "DELETE FROM items WHERE id = 3")
	f.loseRetry(2)
	f.wantFlushed(allItems, "1:b:0 2:c:0", "item:3 failover")
	f.retry(2)
	f.wantFlushed(allItems, "1:b:0 2:c:0 3:a:0")
}

func TestParkingTheFirstWriteAgainKeepsTheCount(t *testing.T) {
	f := setUp(t, shop, itemCache)
	f.want("HSET item:1 sku b", "0", `SET item:3 {"sku":"a"}`, "0")
	f.flush()
	f.sql("UPDATE items SET sku = 'c' WHERE id = 2")
	f.retry(1)
	f.sql("UPDATE items SET sku = 'a' WHERE id = 1")
	f.loseRetry(1)
	f.wantFlushed(allItems, "1:a:0 2:c:0", "item:1 failover", "item:3 Duplicate")
}

func (f *fixture) retry(id uint64) {
	f.t.Helper()
	if reason, err := f.Retry(f.t.Context(), id); reason != "" || err != nil {
		f.t.Fatal(reason, err)
	}
}

// loseRetry makes MySQL look like a promoted replica that lacks the receipt of a retry.
func (f *fixture) loseRetry(id uint64) {
	f.t.Helper()
	receipt := f.retryReceipt(id)
	f.db.Run(f.t, "DELETE FROM cachesync.once WHERE receipt = ?", receipt[:])
	unlock, _ := f.lock(f.t.Context())
	defer unlock()
	testserver.Must(f.t, f.update(pebble.Sync, func(m *meta) { m.Server = "another" }))
}

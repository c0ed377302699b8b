package e2e

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

// churnSetup has every kind of key, format and mode. Its MySQL is private, since a resync that another test
// caused would repair what the stream had lost.
var churnSetup = harness.Setup{
	PrivateMySQL: true,
	Schema: `
		CREATE TABLE users (id INT PRIMARY KEY, email VARCHAR(40) UNIQUE, name VARCHAR(40), visits INT, password TEXT);
		CREATE TABLE items (cart VARCHAR(20), line INT, price DECIMAL(8,2), PRIMARY KEY (cart, line));
		CREATE TABLE clock (id INT PRIMARY KEY, tick INT)`,
	Caches: `
		user:  {table: users, key: "user:{id}", mode: rewrite, exclude: [password]}
		card:  {table: users, key: "card:{id}", mode: rewrite, format: hash, columns: [name, visits], ttl: never}
		email: {table: users, key: "email:{email}", mode: rewrite, columns: [id, name]}
		brief: {table: users, key: "brief:{id}", columns: [email, visits]}
		page:  {table: users, key: "page:{id}", format: opaque, columns: [name], delete_again_after: off}
		item:  {table: items, key: "item:{cart}:{line}", mode: rewrite}
		price: {table: items, key: "price:{cart}:{line}", format: hash}
		clock: {table: clock, key: "clock:{id}", mode: rewrite}`,
}

// With this many rows, most of those that change do so once, and no later change hides one that was lost.
const churnRows = 600

// startChurn starts the daemon, caches every row, and then changes rows at random until the load is stopped.
func startChurn(e *harness.Env) *harness.Load {
	e.Start()
	e.Wait()
	e.Stop()
	e.Start() // The log of this launch does not have the first sweep in it.
	var users, items []string
	for id := range churnRows {
		users = append(users, fmt.Sprintf("(%d, 'u%[1]d@example.com', 'first', 0, 'secret')", 2*id))
		items = append(items, fmt.Sprintf("('c:%d', %d, 1)", id/4, id%4))
	}
	e.SQL("INSERT INTO users VALUES " + strings.Join(users, ",") + "; INSERT INTO items VALUES " + strings.Join(items, ",") +
		"; INSERT INTO clock VALUES (1, 0)")
	e.Wait()
	e.Fill("brief", "page", "price")
	return e.Repeat(2, 10*time.Millisecond, func(random *rand.Rand) error {
		tx, err := e.DB.Begin()
		if err != nil {
			return err
		}
		for _, statement := range []string{randomChange(random), randomChange(random), "UPDATE clock SET tick = tick + 1"} {
			if _, err := tx.Exec(statement); err != nil {
				_ = tx.Rollback()
				return err
			}
		}
		if random.IntN(20) == 0 {
			return tx.Rollback()
		}
		return tx.Commit()
	})
}

func randomChange(random *rand.Rand) string {
	changes := []string{
		"INSERT IGNORE INTO users VALUES ($a, 'u$b@example.com', 'new $n', NULL, 'secret')",
		"REPLACE INTO users VALUES ($a, 'u$b@example.com', 'replaced $n', 1, 'secret')",
		"UPDATE users SET name = 'é \"$n\"', visits = $n WHERE id BETWEEN $a AND $a + 2",
		"UPDATE users SET email = NULL, visits = NULL WHERE id = $a",
		"UPDATE users SET password = '$n' WHERE id = $a",
		"UPDATE IGNORE users SET id = $b WHERE id = $a",
		"UPDATE IGNORE users SET email = 'u$b@example.com' WHERE id = $a",
		"DELETE FROM users WHERE id = $a",
		"INSERT INTO items VALUES ('c:$c', $n % 6, $n) ON DUPLICATE KEY UPDATE price = $n",
		"UPDATE IGNORE items SET cart = 'c%$b' WHERE cart = 'c:$c' AND line < 2",
		"UPDATE IGNORE items SET line = line + 1 WHERE cart = 'c:$c' ORDER BY line DESC",
		"DELETE FROM items WHERE cart = 'c:$c' AND line = $n % 4",
	}
	pick := func(n int) string { return strconv.Itoa(random.IntN(n)) }
	return strings.NewReplacer("$a", pick(2*churnRows), "$b", pick(2*churnRows), "$c", pick(churnRows/4), "$n", pick(100000)).
		Replace(changes[random.IntN(len(changes))])
}

// wantChurnApplied checks every cache, and that no resync had a hand in it. A unique value that passed
// between rows may be absent, never wrong.
func wantChurnApplied(t *testing.T, e *harness.Env) {
	t.Helper()
	e.WantPresent("user", "card", "item", "clock")
	for _, name := range []string{"email", "brief", "page", "price"} {
		if c := e.WantRight(name); c.Right == 0 {
			t.Errorf("%s lost every key, even those of rows that never changed: %v", name, c)
		}
	}
	wantNoResync(t, e)
}

// watchTicks fails the test unless, by its end, Redis has been given a tick and never a lower one after a higher.
func watchTicks(t *testing.T, server *testserver.Redis) {
	t.Helper()
	recording := harness.Monitor(t, server)
	t.Cleanup(func() {
		highest := -1
		for _, command := range recording() {
			for _, after := range strings.Split(command, `\"tick\":`)[1:] {
				digits, _, _ := strings.Cut(after, "}")
				tick, err := strconv.Atoi(digits)
				if err != nil || tick < highest {
					t.Fatalf("the hot key went from tick %d to %s", highest, digits)
				}
				highest = tick
			}
		}
		if highest < 0 {
			t.Error("the hot key was never written")
		}
	})
}

func wantNoResync(t *testing.T, e *harness.Env) {
	t.Helper()
	if resyncs := e.Resyncs(); len(resyncs) > 0 {
		t.Fatalf("the daemon resynced, where it should have resumed: %s", resyncs)
	}
}

// awaitChange returns once the key holds something other than it does now.
func awaitChange(e *harness.Env, key string) {
	before := e.Value(key)
	e.Eventually(key+" to change", func() error {
		if e.Value(key) == before {
			return fmt.Errorf("it is still %q", before)
		}
		return nil
	})
}

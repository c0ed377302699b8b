package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

// lossNoticedWithin is how long a reader may go on trusting a Redis that has lost writes.
const lossNoticedWithin = 3 * time.Second

// The operations that show a deployment to be at work.
const (
	buffered  = "buffered increments"
	ownReads  = "reads after a wait"
	hotWrites = "writes of the hot key"
)

// client repeats one operation. That may fail, as it will during faults, but may not give a wrong answer.
type client struct {
	name  string
	pause time.Duration
	step  func(*rand.Rand) error
}

func (w *world) clients() []client {
	const ms = time.Millisecond
	clients := []client{
		{"transactions", 60 * ms, w.changeUsers},
		{"updates", 100 * ms, func(random *rand.Rand) error { _, err := w.raise(random.IntN(notes)); return err }},
		{buffered, 60 * ms, w.increment},
		{buffered, 60 * ms, w.increment},
		{"SQL increments", 160 * ms, func(random *rand.Rand) error {
			_, err := w.DB.Exec("UPDATE counters SET hits = hits + 1, by_sql = by_sql + 1 WHERE id = ?", random.IntN(counters))
			return err
		}},
	}
	// Each daemon has readers of its own, so that a frozen one holds up no others.
	for _, n := range w.nodes {
		at := func(read func(*rand.Rand, *node) error) func(*rand.Rand) error {
			return func(random *rand.Rand) error { return read(random, n) }
		}
		clients = append(clients,
			client{"reads", 120 * ms, at(w.readUsers)},
			client{"reads of bounded age", 100 * ms, at(w.readNote)},
			client{ownReads, 500 * ms, at(w.readOwnWrite)},
			client{"reads of new rows", 400 * ms, at(w.readNewOrder)})
	}
	return clients
}

// startLoad starts every client, that many times slower than usual.
func (w *world) startLoad(slower int) (stop func()) {
	var loads []*harness.Load
	for _, c := range w.clients() {
		random := rand.New(rand.NewPCG(w.random.Uint64(), 0))
		loads = append(loads, w.Repeat(1, time.Duration(slower)*c.pause, func(*rand.Rand) error { return w.attempt(c, random) }))
	}
	return func() {
		for _, load := range loads {
			load.Stop()
		}
	}
}

func (w *world) attempt(c client, random *rand.Rand) error {
	err := c.step(random)
	if err != nil {
		w.fail(c.name, err)
	} else {
		w.add(w.operations, c.name, 1)
	}
	return err
}

func (w *world) changeUsers(random *rand.Rand) error {
	changes := []string{
		"REPLACE INTO users (id, email, visits) VALUES ($a, 'u$b', $n)",
		"INSERT IGNORE INTO users (id, email) VALUES ($a, 'u$b')",
		"UPDATE users SET visits = $n WHERE id BETWEEN $a AND $a + 2",
		"UPDATE IGNORE users SET id = $b WHERE id = $a",
		"UPDATE IGNORE users SET email = 'u$b' WHERE id = $a",
		"DELETE FROM users WHERE id = $a",
	}
	pick := func(n int) string { return strconv.Itoa(random.IntN(n)) }
	change := strings.NewReplacer("$a", pick(users), "$b", pick(users), "$n", pick(1e6)).Replace(changes[random.IntN(len(changes))])
	tx, err := w.DB.Begin()
	if err != nil {
		return err
	}
	if _, err := tx.Exec(change + "; UPDATE clock SET tick = tick + 1"); err != nil || random.IntN(20) == 0 {
		_ = tx.Rollback()
		return err
	}
	return tx.Commit()
}

// readUsers fills keys, so that there are some to go stale.
func (w *world) readUsers(random *rand.Rand, n *node) error {
	args := []any{"MGET", fmt.Sprint("counter:", random.IntN(counters))}
	for _, prefix := range []string{"user:", "card:", "card:", "email:u"} {
		args = append(args, fmt.Sprint(prefix, random.IntN(users)))
	}
	_, err := n.ask(args...)
	return err
}

func (w *world) raise(note int) (version int64, err error) {
	version = w.serial.Add(1)
	if _, err = w.DB.Exec("UPDATE notes SET version = GREATEST(version, ?) WHERE id = ?", version, note); err == nil {
		w.versions[note].committed(version)
	}
	return version, err
}

// wantVersion reads a note, which must have reached a version unless Redis has gone back to an old file since then.
func (w *world) wantVersion(promise int, n *node, key string, least int64, since time.Time) error {
	reply, err := n.ask("HGET", key, "version")
	if err != nil {
		return err
	}
	if got, err := strconv.ParseInt(reply, 10, 64); err != nil || got < least && w.oldFileAt.Load().Before(since) {
		w.violate(promise, "daemon %s gave version %q of %s, want at least %d", n.Listen, reply, key, least)
	}
	return nil
}

func noteKey(random *rand.Rand, note int) string {
	return fmt.Sprint([]string{"note:", "memo:"}[random.IntN(2)], note)
}

func (w *world) readNote(random *rand.Rand, n *node) error {
	note, now := random.IntN(notes), time.Now()
	least := w.versions[note].before(now.Add(-maxStaleness))
	return w.wantVersion(6, n, noteKey(random, note), least, now.Add(-lossNoticedWithin))
}

func (w *world) readOwnWrite(random *rand.Rand, n *node) error {
	note, began := random.IntN(notes), time.Now()
	version, err := w.raise(note)
	if err != nil {
		return err
	}
	if _, err := n.ask("CS.WAIT", waitFor.Milliseconds()); err != nil {
		return err
	}
	return w.wantVersion(2, n, noteKey(random, note), version, began)
}

// readNewOrder reads a row that nobody asked for before it was there, so only a filter could call it absent.
// Reading a row that never will be there keeps the filter in use.
func (w *world) readNewOrder(random *rand.Rand, n *node) error {
	id := w.serial.Add(1)
	if _, err := w.DB.Exec("INSERT INTO orders (id) VALUES (?)", id); err != nil {
		return err
	}
	cache := []string{"order", "receipt"}[random.IntN(2)]
	row, err := n.ask("GET", fmt.Sprint(cache, ":", id))
	if err != nil {
		return err
	}
	if row == "" {
		w.violate(4, "daemon %s denied %s:%d", n.Listen, cache, id)
	}
	passed, err := n.ask("BF.EXISTS", cache, fmt.Sprint(cache, ":", -id))
	if passed == "0" {
		w.add(w.operations, "absent keys denied", 1)
	}
	return err
}

// increment repeats one write under one id, at any gateway, until it is answered.
func (w *world) increment(random *rand.Rand) (err error) {
	id, counter := w.serial.Add(1), random.IntN(counters)
	for began := time.Now(); !w.t.Failed(); time.Sleep(50 * time.Millisecond) {
		if _, err = w.anyNode(random).ask("CS.ONCE", id, "HINCRBY", fmt.Sprint("counter:", counter), "hits", 1); err == nil {
			w.increments[counter].Add(1)
			break
		}
		if time.Since(began) > 3*testserver.Patience {
			w.t.Fatalf("an increment was never answered: %v", err)
		}
	}
	return err
}

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cachesync/cachesync/internal/testserver"
)

// checkAtRest checks what holds once the faults are over and the load has stopped. It ends a run that has broken a promise.
func (w *world) checkAtRest() {
	w.awaitHealth()
	c := w.Compare("user", "card", "email", "note", "memo", "order", "receipt", "clock")
	if len(c.Wrong)+len(c.Orphans) > 0 {
		w.violate(1, "%v", c)
	}
	w.add(w.operations, "keys compared", c.Right)
	w.checkGateways()
	w.checkSums()
	w.checkLoadLimits()
	if w.violated() || w.t.Failed() {
		w.t.Fatalf("a promise was broken")
	}
}

// checkLoadAfterwards requires that every kind of operation works again, since one that only fails breaks no promise.
func (w *world) checkLoadAfterwards() {
	for _, c := range w.clients() {
		w.Eventually(c.name+" to work", func() error { return w.attempt(c, w.random) })
	}
	w.Eventually("the hot key to be written", func() error {
		if w.count(hotWrites) > 0 {
			return nil
		}
		return errors.Join(errors.New("no write was seen"), w.changeUsers(w.random))
	})
	w.checkAtRest()
}

// checkGateways looks through each local tier and filter, which the comparison with Redis cannot see.
func (w *world) checkGateways() {
	var visits map[string]*int
	testserver.Must(w.t, json.Unmarshal([]byte(w.DB.Text(w.t, "SELECT JSON_OBJECTAGG(CONCAT('card:', id), visits) FROM users")), &visits))
	var keys []string
	for id := range users {
		keys = append(keys, fmt.Sprint("card:", id))
	}
	for _, n := range w.nodes {
		var rows []any
		w.Eventually("every card", func() (err error) {
			rows, err = n.client.MGet(context.Background(), keys...).Result()
			return err
		})
		for i, key := range keys {
			want, exists := visits[key]
			row, found := rows[i].(string)
			text, _ := json.Marshal(want) // An integer or null.
			if found != exists || found && !strings.HasSuffix(row, `"visits":`+string(text)+"}") {
				w.violate(1, "daemon %s gave %q for %s; in MySQL it exists: %v, with visits %s", n.Listen, row, key, exists, text)
			}
		}
	}
	for _, cache := range []string{"order", "receipt"} {
		var keys []any
		list := w.DB.Text(w.t, "SELECT COALESCE(JSON_ARRAYAGG(CONCAT(?, ':', id)), '[]') FROM orders", cache)
		testserver.Must(w.t, json.Unmarshal([]byte(list), &keys))
		if len(keys) == 0 {
			continue
		}
		if denied := strings.Count(w.await(w.anyNode(w.random), append([]any{"BF.MEXISTS", cache}, keys...)...), "0"); denied > 0 {
			w.violate(4, "the filter of %s denies %d of %d rows", cache, denied, len(keys))
		}
	}
}

func (w *world) checkSums() {
	for id := range counters {
		got := w.DB.Text(w.t, "SELECT hits - by_sql FROM counters WHERE id = ?", id)
		if want := w.increments[id].Load(); got != strconv.FormatInt(want, 10) {
			w.violate(5, "counter %d has %s of %d acknowledged increments", id, got, want)
		}
		hits := w.DB.Text(w.t, "SELECT hits FROM counters WHERE id = ?", id)
		for _, n := range w.nodes {
			if read := w.await(n, "HGET", fmt.Sprint("counter:", id), "hits"); read != hits {
				w.violate(1, "daemon %s gave %q for counter %d, want %s", n.Listen, read, id, hits)
			}
		}
	}
}

// checkLoadLimits has many readers miss one key at every daemon, and then many keys at one daemon.
func (w *world) checkLoadLimits() {
	one := w.anyNode(w.random)
	w.wantLoads("one key", 1, func(first int64, i int) (*node, int64) { return w.nodes[i%daemons], first })
	w.wantLoads("one daemon", maxLoads, func(int64, int) (*node, int64) { return one, w.serial.Add(1) })
}

// wantLoads tries again after too many loads, as a daemon that the machine starves is rightly taken for dead.
func (w *world) wantLoads(what string, limit int, miss func(first int64, i int) (*node, int64)) {
	w.Eventually(fmt.Sprintf("promise 7: %s to have from 1 to %d loads at once", what, limit), func() error {
		if loads := w.stampede(miss); loads == 0 || loads > limit {
			return fmt.Errorf("it had %d", loads)
		}
		return nil
	})
}

// stampede counts the loads that pile up in MySQL behind a lock.
func (w *world) stampede(miss func(first int64, i int) (*node, int64)) (loads int) {
	for _, n := range w.nodes { // A daemon that has yet to describe the table would wait at that instead.
		w.await(n, "GET", fmt.Sprint("shelf:", w.serial.Add(1)))
	}
	var reading sync.WaitGroup
	defer reading.Wait()
	lock := w.DB.Session(w.t)
	defer lock.Close()
	lock.Run(w.t, "LOCK TABLES shelves WRITE")
	first := w.serial.Add(1)
	for i := range 3 * maxLoads {
		n, id := miss(first, i)
		reading.Go(func() { _, _ = n.ask("GET", fmt.Sprint("shelf:", id)) }) // It may be told BUSY.
		// Misses that come together would share a query.
		time.Sleep(20 * time.Millisecond)
	}
	testserver.Must(w.t, w.DB.QueryRow(`SELECT COUNT(*) FROM information_schema.processlist
		WHERE state LIKE 'Waiting for table%' AND info LIKE 'SELECT%shelves%WHERE%'`).Scan(&loads))
	w.add(w.operations, "stampedes", 1)
	return loads
}

var storedTick = regexp.MustCompile(`(?i)"clock:0" "{[^}]*\\"tick\\":(\d+)`)

// watchClock sees every value that the hot key is given. It may go back only when Redis restarts, which ends
// a connection.
func (w *world) watchClock() {
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			if conn, err := net.Dial("tcp", w.RedisServer.Addr); err == nil {
				w.followClock(ctx, conn)
			}
		}
	})
	w.t.Cleanup(func() { cancel(); watching.Wait() })
}

func (w *world) followClock(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_, err := io.WriteString(conn, "MONITOR\r\n")
	for highest, lines := 0, bufio.NewReader(conn); err == nil; {
		var line string
		if line, err = lines.ReadString('\n'); err != nil || !strings.Contains(line, `"clock:0"`) || strings.Contains(line, `] "eval`) {
			continue // A script's arguments hold values that it may not store. What it does store has a line of its own.
		}
		if match := storedTick.FindStringSubmatch(line); match != nil {
			tick, _ := strconv.Atoi(match[1]) // They are digits.
			if tick < highest {
				w.violate(3, "the hot key went from tick %d to %d", highest, tick)
			}
			if strings.Contains(line, " lua] ") { // a fill, which a lagging stream may briefly undo
				w.add(w.operations, "reloads of the hot key", 1)
				continue
			}
			highest = tick
			w.add(w.operations, hotWrites, 1)
		}
	}
}

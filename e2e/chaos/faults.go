package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/cachesync/cachesync/internal/testserver"
)

// A target suffers one fault at a time. The daemons are targets 0 to 2.
const (
	mysqlTarget = daemons + iota
	brokerTarget
	redisTarget
	targets
	anyDaemon = -1
)

const (
	burst = 3 // faults that may overlap
	// replacedAfter is longer than a consumer group waits for a silent member.
	replacedAfter = 9 * time.Second
)

// fault breaks something, and returns once it is put back.
type fault struct {
	name   string
	weight int
	target int
	do     func(blow)
}

// blow is what the seed chose for one fault.
type blow struct {
	node   *node
	length time.Duration
	choice int
}

func (w *world) faultKinds() []fault {
	t, mysql, broker, redis := w.t, w.DB.Server.Server, w.Kafka.Server, w.RedisServer.Server
	freeze := func(p *testserver.Process, length time.Duration) { p.Freeze(t); time.Sleep(length); p.Thaw(t) }
	restart := func(s *testserver.Server, b blow) { s.Kill(t); time.Sleep(b.length / 2); s.Start(t) }
	var toMySQL, toRedis []*testserver.Proxy
	for _, n := range w.nodes {
		toMySQL, toRedis = append(toMySQL, n.toMySQL), append(toRedis, n.toRedis)
	}
	// What takes seconds to recover from is rarer.
	return []fault{
		{"kill daemon", 5, anyDaemon, func(b blow) { b.node.Kill(); time.Sleep(b.length / 2); b.node.Launch() }},
		{"stop daemon", 3, anyDaemon, func(b blow) { b.node.Process.Stop(t); b.node.Launch() }},
		{"freeze daemon", 12, anyDaemon, func(b blow) { freeze(b.node.Process, b.length) }},
		{"freeze daemon until replaced", 2, anyDaemon, func(b blow) { freeze(b.node.Process, replacedAfter) }},
		{"cut off daemon", 14, anyDaemon, func(b blow) { b.cutOff(b.node.toMySQL, b.node.toRedis) }},
		{"kill MySQL", 3, mysqlTarget, func(b blow) { restart(mysql, b) }},
		{"freeze MySQL", 7, mysqlTarget, func(b blow) { freeze(mysql.Process, b.length) }},
		{"cut off MySQL", 8, mysqlTarget, func(b blow) { b.cutOff(toMySQL...) }},
		{"DDL", 6, mysqlTarget, w.alter},
		{"kill broker", 3, brokerTarget, func(b blow) { restart(broker, b) }},
		{"freeze broker", 8, brokerTarget, func(b blow) { freeze(broker.Process, b.length) }},
		{"cut off broker", 5, brokerTarget, func(b blow) { b.cutOff(w.broker) }},
		{"freeze Redis", 8, redisTarget, func(b blow) { freeze(redis.Process, b.length) }},
		{"cut off Redis", 8, redisTarget, func(b blow) { b.cutOff(toRedis...) }},
		{"restart Redis empty", 3, redisTarget, func(b blow) {
			testserver.Must(t, os.RemoveAll(filepath.Join(redis.Dir, "dump.rdb")))
			restart(redis, b)
		}},
		{"restart Redis from an old file", 5, redisTarget, func(b blow) {
			if _, err := os.Stat(filepath.Join(redis.Dir, "dump.rdb")); err != nil || b.choice%3 > 0 {
				testserver.Must(t, w.Redis.Save(context.Background()).Err())
				time.Sleep(b.length)
			}
			w.oldFileAt.Store(new(time.Now().Add(time.Hour)))
			restart(redis, b)
			w.oldFileAt.Store(new(time.Now()))
		}},
	}
}

// cutOff loses requests, or loses only their replies, or delivers both late.
func (b blow) cutOff(links ...*testserver.Proxy) {
	const losingRequests, losingReplies, late = 0, 1, 2
	for _, link := range links {
		switch b.choice % 3 {
		case losingRequests, late:
			link.Silence()
		case losingReplies:
			link.Hold(testserver.ToClient)
		}
	}
	time.Sleep(b.length)
	for _, link := range links {
		if b.choice%3 != late {
			link.Cut()
		}
		link.Release()
	}
}

func (w *world) alter(b blow) {
	table := []string{"users", "users", "notes", "orders", "counters", ""}[b.choice%6]
	switch {
	case table == "": // as an online schema change ends, but with other rows
		w.SQL(`CREATE TABLE fresh LIKE users; INSERT INTO fresh SELECT * FROM users WHERE id % 7 > 0;
			RENAME TABLE users TO former, fresh TO users; DROP TABLE former`)
	case w.DB.Text(w.t, `SELECT COUNT(*) FROM information_schema.columns
			WHERE table_schema = DATABASE() AND table_name = ? AND column_name = 'extra'`, table) == "0":
		w.SQL(fmt.Sprintf("ALTER TABLE %s ADD extra INT DEFAULT %d AFTER id", table, b.choice))
	default:
		w.SQL("ALTER TABLE " + table + " DROP extra")
	}
}

// inflict returns once that many faults have come and gone. The seed fixes their order, targets and lengths.
func (w *world) inflict(count int) {
	var deck []fault
	for _, f := range w.faultKinds() {
		for range f.weight {
			deck = append(deck, f)
		}
	}
	var running sync.WaitGroup
	var busy [targets]sync.Mutex
	for i := range count {
		if i%burst == 0 {
			running.Wait()
			w.awaitFlow()
		}
		f, daemon := deck[w.random.IntN(len(deck))], w.random.IntN(daemons)
		b := blow{w.nodes[daemon], time.Duration(50+w.random.IntN(650)) * time.Millisecond, w.random.IntN(6000)}
		label := f.name
		if f.target == anyDaemon {
			f.target, label = daemon, f.name+" "+b.node.Listen
		}
		time.Sleep(time.Duration(w.random.IntN(400)) * time.Millisecond)
		busy[f.target].Lock()
		running.Go(func() {
			defer busy[f.target].Unlock()
			w.note(&w.events, "%s (%v, choice %d)", label, b.length, b.choice)
			f.do(b)
			w.add(w.faults, f.name, 1)
			w.note(&w.events, "  over: %s", label)
		})
	}
	running.Wait()
	if w.t.Failed() {
		w.t.Fatalf("a fault could not be made, or undone")
	}
}

// awaitFlow returns once the stream and the buffer are at work again. Faults that strike a stalled deployment test little.
func (w *world) awaitFlow() {
	for operation, goal := range map[string]int{ownReads: w.count(ownReads) + 2, buffered: w.count(buffered) + 3} {
		w.Eventually(operation+" to go on", func() error {
			if left := goal - w.count(operation); left > 0 {
				return fmt.Errorf("%d to go", left)
			}
			return nil
		})
	}
}

package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

// shape is a catch-up that differs from the usual one in one way. Fields left empty are as for items.
type shape struct {
	name           string
	schema, caches string
	insert, update func(first, last int) string
	fewer          int // it has this many times fewer rows
	flags          []string
	masters        int
	kafka          bool
	delay          time.Duration // of a round trip to each server
}

// fromNumbers returns statements in which $range selects the rows by their number n.
func fromNumbers(statement string) func(first, last int) string {
	return func(first, last int) string {
		return strings.NewReplacer("$range", fmt.Sprintf("n BETWEEN %d AND %d", first, last), "$table", fmt.Sprint("t", first/100%500)).Replace(statement)
	}
}

func repeated(count int, format, separator string) string {
	parts := make([]string, count)
	for i := range parts {
		parts[i] = strings.ReplaceAll(format, "$i", fmt.Sprint(i))
	}
	return strings.Join(parts, separator)
}

func allShapes() []shape {
	const item = `item: {table: items, key: "item:{id}", mode: rewrite`
	const row = `row: {table: t, key: "row:{n}", mode: rewrite}`
	bump := fromNumbers("UPDATE t SET v = v + 1 WHERE $range")
	return []shape{
		{name: "items"},
		{
			name: "60-columns", caches: row, update: bump, fewer: 2,
			schema: "CREATE TABLE t (n INT PRIMARY KEY, v INT, " + repeated(29, "i$i BIGINT, s$i VARCHAR(40)", ", ") + ")",
			insert: fromNumbers("INSERT INTO t SELECT n, 0, " + repeated(29, "n * $i, LEFT(MD5(n + $i), 16)", ", ") + " FROM numbers WHERE $range"),
		},
		{
			name: "20-KB-json", caches: row, update: bump, fewer: 50, schema: "CREATE TABLE t (n INT PRIMARY KEY, v INT, document JSON)",
			insert: fromNumbers(`INSERT INTO t SELECT n, 0, CONCAT('[', REPEAT(CONCAT('{"id":', n, ',"hash":"', MD5(n), '","ok":true},'), 320), '0]') FROM numbers WHERE $range`),
		},
		{
			name: "text-keys", caches: `row: {table: t, key: "row:{tenant}:{code}", mode: rewrite}`, update: bump,
			schema: "CREATE TABLE t (tenant VARCHAR(20), code VARCHAR(40), n INT, v INT, note TEXT, PRIMARY KEY (tenant, code), KEY (n))",
			insert: fromNumbers("INSERT INTO t SELECT CONCAT('é:', n % 50), MD5(n), n, 0, SHA2(n, 512) FROM numbers WHERE $range"),
		},
		{name: "hash", caches: item + ", format: hash}"},
		{name: "3-caches-and-filter", caches: item + `, filter: bloom}
price: {table: items, key: "price:{id}", mode: rewrite, columns: [price, stock]}
page: {table: items, key: "page:{id}", format: opaque}`},
		{
			name: "500-tables", caches: repeated(500, `t$i: {table: t$i, key: "t$i:{n}", mode: rewrite}`, "\n"),
			schema: repeated(500, "CREATE TABLE t$i (n INT PRIMARY KEY, v INT, note VARCHAR(200))", ";"),
			insert: fromNumbers("INSERT INTO $table SELECT n, 0, SHA2(n, 512) FROM numbers WHERE $range"),
			update: fromNumbers("UPDATE $table SET v = 1 WHERE $range"),
		},
		{
			name: "95%-unwatched", fewer: 10, schema: "CREATE TABLE noise (id INT PRIMARY KEY AUTO_INCREMENT, note VARCHAR(200))",
			update: func(first, last int) string {
				return updateItems(first, last) + strings.Repeat(";INSERT INTO noise (note) SELECT REPEAT('x', 180) FROM numbers LIMIT 100", 38)
			},
		},
		{
			name: "one-hot-row", fewer: 2,
			update: func(first, last int) string {
				return "BEGIN;" + strings.Repeat(updateItems(1, 1)+";", last-first+1) + "COMMIT"
			},
		},
		{name: "no-gtids", flags: testserver.NoGTIDs},
		{name: "cluster", masters: 3},
		{name: "5-ms-away", delay: 5 * time.Millisecond},
		{name: "kafka-5-ms-away", delay: 5 * time.Millisecond, kafka: true},
	}
}

// shapes times the catch-up of each shape, at a third of -rows and at a tenth of that.
func shapes(b *bench) {
	for _, s := range allShapes() {
		if !b.wants(s.name) {
			continue
		}
		rows := max(b.rows/3/max(s.fewer, 1), 10)
		sized := func(name string, rows int) side {
			return side{s.name + name, func(t testserver.T, _ int) figures { return s.run(t, rows) }}
		}
		medians := b.alternate(sized(" small", rows/10), sized("", rows))
		small, large := medians[s.name+" small"], medians[s.name]
		b.atMost(s.name+": time per change at 10× the rows", large.String(), small[changeRate]/large[changeRate], 1.3, "×")
	}
}

// run leaves start-up out of the time, since at the smaller size it would be most of it.
func (s shape) run(t testserver.T, rows int) figures {
	db := newItems(t, s.flags...)
	db.Run(t, numbersTable(rows)+";"+cmp.Or(s.schema, "DO 0"))
	e := harness.New(t, harness.Setup{DB: db, Masters: s.masters, Caches: cmp.Or(s.caches, `item: {table: items, key: "item:{id}", mode: rewrite}`)})
	if s.delay > 0 {
		e.ProxyMySQL().Delay(s.delay / 2)
		e.ProxyRedis().Delay(s.delay / 2)
	}
	if s.kafka {
		broker, proxy := testserver.StartProxiedKafka(t)
		proxy.Delay(s.delay / 2)
		e.Configure(fmt.Sprintf("kafka: {brokers: [%q]}", broker.Brokers[0]))
	}
	e.Start()
	e.Wait()
	e.Stop()
	for i, statement := range []func(int, int) string{s.insert, s.update} {
		if statement == nil {
			statement = []func(int, int) string{insertItems, updateItems}[i]
		}
		eachItem(t, db, rows, 100, statement)
	}

	idle, launched := redisCPU(t, e), time.Now()
	e.Start()
	began := time.Now()
	e.Wait()
	measured := figures{changeRate: float64(2*rows) / time.Since(began).Seconds() / 1000, "s to start": began.Sub(launched).Seconds(), peakMemory: e.PeakMemory()}
	e.Stop()
	perChange := 1e6 / float64(2*rows)
	measured["µs daemon"], measured["µs Redis"] = perChange*cpuSeconds(e.Process.Wait(t)), perChange*(redisCPU(t, e)-idle)
	if c := e.Compare(); c.Right < rows || len(c.Wrong)+len(c.Orphans)+len(c.Missing) > 0 {
		t.Fatalf("Redis is wrong: %v", c)
	}
	return measured
}

// numbersTable makes the table numbers, with n from 1 to at least count.
func numbersTable(count int) string {
	statements := "CREATE TABLE numbers (n INT PRIMARY KEY); INSERT INTO numbers VALUES (1)"
	for have := 1; have < max(count, 100); have *= 2 {
		statements += fmt.Sprintf("; INSERT INTO numbers SELECT n + %d FROM numbers", have)
	}
	return statements
}

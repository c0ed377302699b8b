package rows

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cachesync/cachesync/schema"
)

// A workload is the rows of one statement. In values, $n stands for the row's number.
type workload struct {
	name, columns, values string
	rows                  int
}

var workloads = []workload{
	{
		name: "items", rows: 100,
		columns: `sku VARCHAR(32), title VARCHAR(120), price DECIMAL(10,2), status ENUM('draft','live','gone'),
			note VARCHAR(255), updated_at DATETIME(6)`,
		values: "'SKU-00$n', 'The title of item number $n, in blue', $n.99, 'live', REPEAT('note ', 25), NOW(6)",
	},
	{
		name: "60-columns", rows: 100,
		columns: listOf(29, "i$n BIGINT, s$n VARCHAR(40)"),
		values:  strings.Repeat(", $n * 7, LEFT(LEFT(SHA2($n, 256), 32), 16)", 29)[1:],
	},
	{
		name: "20-KB-json", rows: 10, columns: "document JSON",
		values: `CONCAT('[', REPEAT(CONCAT('{"id":$n,"hash":"', LEFT(SHA2($n, 256), 32), '","ok":true},'), 320), '0]')`,
	},
}

func listOf(count int, text string) string {
	texts := make([]string, count)
	for i := range texts {
		texts[i] = strings.ReplaceAll(text, "$n", fmt.Sprint(100000+i))
	}
	return strings.Join(texts, ", ")
}

// decoder returns a function that decodes the first event of an update. The old row has the columns that before accepts.
func (w workload) decoder(t testing.TB, before func(string) bool) func() []Pair {
	f := newFixture(t)
	f.run("CREATE TABLE t (id BIGINT PRIMARY KEY, stock INT, " + w.columns + ")")
	f.run("INSERT INTO t VALUES " + listOf(w.rows, "($n, 700, "+w.values+")"))
	e := f.events("UPDATE t SET stock = stock + 1")[0]
	f.before = before
	table := f.table(e.tableMap)
	var arena schema.Arena
	var pairs []Pair
	return func() []Pair {
		var err error
		if pairs, err = table.Decode(&arena, e.kind, e.body, pairs[:0]); err != nil {
			t.Fatal(err)
		}
		return pairs
	}
}

func TestDecodeAllocatesOnlyArenaBlocks(t *testing.T) {
	decode := workloads[0].decoder(t, only())
	// AllocsPerRun rounds down, and a block lasts for several events.
	if allocations := testing.AllocsPerRun(200, func() { decode() }); allocations > 0 {
		t.Errorf("%v allocations for an event of %d rows", allocations, len(decode()))
	}
}

// An update has the old row's key in process, and the whole old row for Kafka.
func BenchmarkDecode(b *testing.B) {
	for _, w := range workloads {
		for _, use := range []string{"json", "hash", "kafka"} {
			b.Run(w.name+"/"+use, func(b *testing.B) {
				decode := w.decoder(b, func(string) bool { return use == "kafka" })
				fields := decode()[0].After.Shape.Select(func(schema.Field) bool { return true })
				var arena schema.Arena
				rows := 0
				b.ReportAllocs()
				for b.Loop() {
					for _, pair := range decode() {
						if rows++; use == "hash" {
							pair.After.Pairs(&arena, fields)
						}
					}
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(rows), "ns/row")
			})
		}
	}
}

package rows

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cachesync/cachesync/schema"
)

// decodeItems returns a function that decodes one event of rows of about 200 bytes, and counts them.
func decodeItems(t testing.TB, update bool) func() int {
	f := newFixture(t)
	f.run(`CREATE TABLE t (id BIGINT PRIMARY KEY, sku VARCHAR(32), title VARCHAR(120), price DECIMAL(10,2), stock INT,
		status ENUM('draft','live','gone'), note VARCHAR(255), updated_at DATETIME(6))`)
	values := make([]string, 100)
	for i := range values {
		values[i] = fmt.Sprintf("(%d, 'SKU-%08[1]d', 'The title of item number %[1]d, in blue', %[2]d.99, %[2]d, 'live', REPEAT('note ', 25), NOW(6))", 100000+i, i*7)
	}
	e := f.events("INSERT INTO t VALUES " + strings.Join(values, ","))[0]
	if update {
		e = f.events("UPDATE t SET stock = stock + 1")[0]
	}
	f.before = only()
	table := f.table(e.tableMap)
	var arena schema.Arena
	var pairs []Pair
	return func() int {
		var err error
		if pairs, err = table.Decode(&arena, e.kind, e.body, pairs[:0]); err != nil {
			t.Fatal(err)
		}
		return len(pairs)
	}
}

func TestDecodeAllocatesOnlyArenaBlocks(t *testing.T) {
	decode := decodeItems(t, true)
	// AllocsPerRun rounds down, and a block lasts for several events.
	if allocations := testing.AllocsPerRun(200, func() { decode() }); allocations > 0 {
		t.Errorf("%v allocations for an event of %d rows", allocations, decode())
	}
}

func BenchmarkDecode(b *testing.B) {
	for _, change := range []string{"insert", "update"} {
		b.Run(change, func(b *testing.B) {
			decode, rows := decodeItems(b, change == "update"), 0
			b.ReportAllocs()
			for b.Loop() {
				rows += decode()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(rows), "ns/row")
		})
	}
}

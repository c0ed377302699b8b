package source

import (
	"fmt"
	"slices"
	"testing"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/testserver"
)

// walkAll returns the keys of a range, and where each chunk ended.
func (f fixture) walkAll(t *testing.T, b *Binding, r Range, where string, limit int) (keys []string, ends []Cursor) {
	t.Helper()
	for range 1000 {
		chunk, err := f.source.Walk(t.Context(), b, r, where, limit)
		testserver.Must(t, err)
		if keys = append(keys, chunk.Keys...); chunk.Rows < limit {
			return keys, ends
		}
		r.After, ends = chunk.Last, append(ends, chunk.Last)
	}
	t.Fatal("the walk does not end")
	return nil, nil
}

func TestWalkMeetsEveryRowOnceAndSeeks(t *testing.T) {
	f := newFixture(t, "DO 1")
	for i, c := range []struct{ declared, value string }{
		{"BIGINT", "n DIV 7 - 50"},
		{"BIGINT UNSIGNED", "18446744073709551615 - n DIV 7"},
		{"VARCHAR(20)", "CONCAT(ELT(n % 4 + 1, 'a', 'B', 'é', ''''), n DIV 9)"},
		{"CHAR(9) CHARSET latin1", "CONCAT(ELT(n % 3 + 1, 'z', 'Å', 'b'), n DIV 9)"},
		{"VARCHAR(9) CHARSET cp932", "CONVERT(ELT(n % 3 + 1, x'81e0', x'8790', x'8791') USING cp932)"}, // the first two are both U+2252
		{"VARBINARY(16)", "UNHEX(LEFT(SHA2(n DIV 3, 256), 32))"},
		{"DECIMAL(30,2)", "1000000000000000000000 + n DIV 3 / 100"},
		{"FLOAT", "n DIV 3 / 10"},
		{"TIMESTAMP(3)", "'2027-01-01' + INTERVAL n DIV 3 * 1000 MICROSECOND"},
		{"TIME", "SEC_TO_TIME(n DIV 3 - 100)"},
		{"ENUM('z', 'a', '1', 'm')", "n % 4 + 1"},
	} {
		t.Run(c.declared, func(t *testing.T) {
			table := fmt.Sprint("t", i)
			f.Run(t, fmt.Sprintf("CREATE TABLE %[1]s (a %[2]s, id INT, PRIMARY KEY (a, id)); INSERT INTO %[1]s SELECT %[3]s, n FROM %[4]s", table, c.declared, c.value, upTo900))
			def := f.definition(table, "k:{id}")
			def.Format = config.Opaque
			b := f.bind(t, def)
			whole := Range{Table: b.Tables[0].Name}
			before := f.counter(t, "Handler_read_next")
			keys, ends := f.walkAll(t, b, whole, "", 50)
			if read := f.counter(t, "Handler_read_next") - before; read > 2000 {
				t.Errorf("MySQL read %d rows for 900", read)
			}
			if distinct := slices.Compact(slices.Sorted(slices.Values(keys))); len(keys) != 900 || len(distinct) != 900 {
				t.Fatalf("%d keys, %d of them distinct", len(keys), len(distinct))
			}
			if part, _ := f.walkAll(t, b, Range{Table: whole.Table, After: ends[2], Through: ends[10]}, "", 70); !slices.Equal(part, keys[150:550]) {
				t.Errorf("the range holds %v, want %v", part, keys[150:550])
			}
		})
	}
}

func TestWalkByKey(t *testing.T) {
	f := newFixture(t, users)
	b := f.bind(t, f.definition("users", "name:{name}"))
	for byKey, want := range map[bool][]string{false: {"name:bob", "name:a:b"}, true: {"name:a:b", "name:bob"}} {
		if keys, _ := f.walkAll(t, b, Range{Table: b.Tables[0].Name, ByKey: byKey}, "", 1); !slices.Equal(keys, want) {
			t.Errorf("got %v, want %v", keys, want)
		}
	}
}

func TestWalkWithoutAPrimaryKeyAndWithACondition(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (a INT UNIQUE, b INT); INSERT INTO t VALUES (NULL, 1), (NULL, 1), (NULL, 1), (3, 1), (1, 2), (2, 3)`)
	b := f.bind(t, f.definition("t", "k:{a}"))
	whole := Range{Table: b.Tables[0].Name}
	if keys, _ := f.walkAll(t, b, whole, "b = 1 OR b = 2 -- ?", 1); !slices.Equal(keys, []string{"k:1", "k:3"}) {
		t.Errorf("got %v", keys)
	}
	if rows, err := f.source.EstimateRows(t.Context(), b); err != nil || rows == 0 {
		t.Errorf("estimated %d rows: %v", rows, err)
	}
	_, err := f.source.Walk(t.Context(), b, whole, "c = 1", 1)
	wantPhrases(t, err, "where c = 1", "Unknown column")
	_, err = f.source.Walk(t.Context(), b, Range{Table: whole.Table, After: Cursor{"x"}}, "", 1)
	wantUnusable(t, err, "does not fit")

	def := f.definition("t", "k:{b}")
	def.Format = config.Opaque
	_, err = f.source.Walk(t.Context(), f.bind(t, def), whole, "", 1)
	wantUnusable(t, err, "add a primary key")
}

package rows

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/cachesync/cachesync/schema"
)

// generator makes random column types, and SQL values for them. A lax sql_mode
// clamps what is out of range, so the extremes come up often.
type generator struct{ *rand.Rand }

type randomColumn struct {
	kind  string
	value func() string
}

func (g generator) pick(options ...string) string { return options[g.IntN(len(options))] }

func (g generator) repeat(most int, separator string, item func() string) string {
	items := make([]string, g.IntN(most+1))
	for i := range items {
		items[i] = item()
	}
	return strings.Join(items, separator)
}

func (g generator) digits(most int) string {
	return "0" + g.repeat(most, "", func() string { return g.pick("0", "9", fmt.Sprint(g.IntN(10))) })
}

func (g generator) unsigned() string { return fmt.Sprint(g.Uint64() >> g.IntN(64)) }

func (g generator) integer() string { return g.pick("", "-") + g.unsigned() }

func (g generator) decimal() string { return g.pick("", "-") + g.digits(34) + "." + g.digits(29) }

func (g generator) double() string {
	f := math.Float64frombits(g.Uint64() &^ (1 << 52)) // never NaN
	switch g.IntN(3) {
	case 0:
		f = g.NormFloat64() * math.Pow10(g.IntN(44)-22)
	case 1:
		f = float64(g.IntN(200)-100) * math.Pow10(g.IntN(44)-22)
	}
	return fmt.Sprintf("%.17e", f)
}

func (g generator) date() string {
	return fmt.Sprintf("%04d-%02d-%02d", g.IntN(10000), g.IntN(13), g.IntN(32))
}

func (g generator) clock(hours int) string {
	return fmt.Sprintf("%02d:%02d:%02d.%06d", g.IntN(hours), g.IntN(60), g.IntN(60), g.IntN(1e6)/int(powersOfTen[g.IntN(7)]))
}

func (g generator) time() string { return "'" + g.pick("", "-") + g.clock(1+838*g.IntN(2)) + "'" }

func (g generator) timestamp() string {
	return fmt.Sprintf("'%d-%02d-%02d %s'", 1970+g.IntN(69), 1+g.IntN(12), 1+g.IntN(28), g.clock(24))
}

func (g generator) text() string {
	text := g.repeat(30, "", func() string {
		return g.pick("plain text", " ", "é", "中", "😀", "\u2028", string(rune(g.IntN(128))))
	})
	return fmt.Sprintf("_utf8mb4 x'%x'", text)
}

func (g generator) bytes() string {
	return "x'" + g.repeat(130, "", func() string { return g.pick("00", "20", fmt.Sprintf("%02x", g.IntN(256))) }) + "'"
}

func (g generator) json(depth int) string {
	child := func() string { return g.json(depth - 1) }
	switch n := g.IntN(14); {
	case depth > 0 && n < 5:
		return "JSON_ARRAY(" + g.repeat(6, ",", child) + ")"
	case depth > 0 && n < 10:
		return "JSON_OBJECT(" + g.repeat(6, ",", func() string { return g.text() + "," + child() }) + ")"
	case g.IntN(100) == 0:
		return "REPEAT('x', 66000)" // makes its containers large ones
	}
	return g.pick("NULL", "TRUE", "FALSE", g.integer(), g.integer(), g.decimal(), g.double(), g.double(), g.text(), g.bytes(),
		"CAST("+g.unsigned()+" AS UNSIGNED)", "CAST("+g.bytes()+" AS BINARY)", "CAST("+g.time()+" AS TIME(6))",
		"CAST("+g.timestamp()+" AS DATETIME(6))", "CAST("+g.timestamp()+" AS DATE)", "b'101'")
}

func (g generator) columns(mariaDB bool) []randomColumn {
	columns := []randomColumn{
		{"YEAR", func() string { return fmt.Sprint(1900 + g.IntN(257)) }},
		{"FLOAT", g.double}, {"DOUBLE", g.double}, {"DOUBLE(20,5)", g.double},
		{"DATE", func() string { return "'" + g.date() + "'" }},
		{"POINT", func() string { return "POINT(" + g.double() + "," + g.double() + ")" }},
		{"ENUM(" + numbered(1+g.IntN(400)) + ")", func() string { return fmt.Sprint(g.IntN(400)) }},
		{"SET(" + numbered(1+g.IntN(64)) + ")", g.unsigned},
		{fmt.Sprintf("BIT(%d)", 1+g.IntN(64)), g.unsigned},
		{fmt.Sprintf("BINARY(%d)", g.IntN(100)), g.bytes},
		{fmt.Sprintf("VARBINARY(%d)", g.IntN(512)), g.bytes},
	}
	for _, size := range []string{"TINY", "SMALL", "MEDIUM", "", "BIG"} {
		columns = append(columns, randomColumn{size + "INT " + g.pick("", "UNSIGNED", "ZEROFILL"), g.integer})
		precision := 1 + g.IntN(65)
		columns = append(columns, randomColumn{fmt.Sprintf("DECIMAL(%d,%d)", precision, g.IntN(min(precision, 30)+1)), g.decimal})
	}
	for _, size := range []string{"TINY", "", "MEDIUM", "LONG"} {
		charset := func() string {
			return " CHARSET " + g.pick("utf8mb4", "utf8mb3", "latin1", "gbk", "ucs2", "utf16", "utf32")
		}
		columns = append(columns, randomColumn{size + "BLOB", g.bytes}, randomColumn{size + "TEXT" + charset(), g.text},
			randomColumn{fmt.Sprintf("%s(%d)%s", g.pick("CHAR", "VARCHAR"), g.IntN(130), charset()), g.text})
	}
	for digits := range maxFraction + 1 {
		columns = append(columns,
			randomColumn{fmt.Sprintf("TIME(%d)", digits), g.time},
			randomColumn{fmt.Sprintf("DATETIME(%d)", digits), func() string { return "'" + g.date() + " " + g.clock(23) + "'" }},
			randomColumn{fmt.Sprintf("TIMESTAMP(%d) NULL", digits), g.timestamp})
	}
	if mariaDB {
		word := func() string { return g.pick("0000", "0000", "ffff", fmt.Sprintf("%04x", g.IntN(1<<16))) }
		words := func() string {
			return "x'" + word() + word() + word() + word() + word() + word() + word() + word() + "'"
		}
		columns = append(columns, randomColumn{"INET6", words}, randomColumn{"UUID", words})
	} else {
		columns = append(columns, randomColumn{"JSON", func() string { return "JSON_EXTRACT(JSON_ARRAY(" + g.json(3) + "), '$[0]')" }})
	}
	g.Shuffle(len(columns), func(i, j int) { columns[i], columns[j] = columns[j], columns[i] })
	return columns
}

func TestRandomRowsAreTheSameFromBinlogAndSelect(t *testing.T) {
	const seeds, rows = 4, 100
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f, g := newFixture(t), generator{rand.New(rand.NewPCG(seed, 0))}
			columns := g.columns(f.Server.MariaDB)
			definition := "id INT PRIMARY KEY"
			for i, c := range columns {
				definition += fmt.Sprintf(", c%d %s", i, c.kind)
			}
			f.run("CREATE TABLE t (" + definition + ")")
			values := make([]string, rows)
			for n := range values {
				values[n] = fmt.Sprint(n)
				for _, c := range columns {
					if g.IntN(8) == 0 {
						values[n] += ", NULL"
					} else {
						values[n] += ", " + c.value()
					}
				}
			}
			inserted := f.changes("INSERT INTO t VALUES (" + strings.Join(values, "), (") + ")")
			first := f.selected()
			updated := f.changes("UPDATE t SET id = id - 1000 ORDER BY id")
			second := f.selected()
			deleted := f.changes("DELETE FROM t ORDER BY id")
			for n := range rows {
				wantSame(t, inserted[n].After, first[n])
				wantSame(t, updated[n].Before, first[n])
				wantSame(t, updated[n].After, second[n])
				wantSame(t, deleted[n].Before, second[n])
				if _, ok := first[n].Shape.Parse(new(schema.Arena), inserted[n].After.JSON); !ok || t.Failed() {
					t.Fatalf("row %d of %s: parsed: %t", n, definition, ok)
				}
			}
		})
	}
}

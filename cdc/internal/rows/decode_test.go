package rows

import (
	"errors"
	"testing"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/schema"
)

func TestImagesHoldTheWantedColumnsAndThePrimaryKey(t *testing.T) {
	f := newFixture(t)
	f.run("CREATE TABLE t (secret TEXT, a INT, id VARCHAR(9), b INT, PRIMARY KEY (id(3)))")
	f.before, f.after = only("a"), only("b")
	f.want("INSERT INTO t VALUES ('s', 1, 'k', 2); UPDATE t SET a = 3, b = 4; DELETE FROM t",
		` -> {"id":"k","b":2}`, `{"a":1,"id":"k"} -> {"id":"k","b":4}`, `{"a":3,"id":"k"} -> `)

	f.after = f.before
	pairs := f.changes("INSERT INTO t VALUES ('s', 1, 'k', 2); UPDATE t SET a = 3")
	if shape := pairs[0].After.Shape; pairs[1].Before.Shape != shape || pairs[1].After.Shape != shape || !shape.Fields[1].Primary {
		t.Errorf("the images do not share one shape with its key flagged: %+v", pairs)
	}
}

func TestMinimalImage(t *testing.T) {
	f := newFixture(t)
	f.run("CREATE TABLE t (id INT PRIMARY KEY DEFAULT 9, a INT DEFAULT 5, b INT); SET binlog_row_image = MINIMAL")
	f.want("INSERT INTO t (id, b) VALUES (1, 2); UPDATE t SET a = NULL; DELETE FROM t",
		` -> {"id":1,"b":2} partial`, `{"id":1} -> {"id":1,"a":null} partial`, `{"id":1} ->  partial`)
	if pairs := f.changes("INSERT INTO t () VALUES ()"); len(pairs) != 1 || !pairs[0].Partial || !pairs[0].After.Exists() {
		t.Errorf("an insert of defaults gave %+v", pairs)
	}
	f.before, f.after = only(), only("b")
	f.want("UPDATE t SET b = 3", `{"id":9} -> {"id":9,"b":3}`)
}

func TestNoBlobImage(t *testing.T) {
	f := newFixture(t)
	f.run("CREATE TABLE t (id INT PRIMARY KEY, a INT, b TEXT); INSERT INTO t VALUES (1, 1, 'x'); SET binlog_row_image = NOBLOB")
	f.before = only()
	f.want("UPDATE t SET a = 2; UPDATE t SET b = 'y'", `{"id":1} -> {"id":1,"a":2} partial`, `{"id":1} -> {"id":1,"a":2,"b":"y"}`)
}

// Whatever the image, a column that the server changed by itself is right or absent.
func TestDerivedColumnsAreNeverStale(t *testing.T) {
	for _, key := range []string{"", "PRIMARY KEY"} {
		for _, image := range []string{"FULL", "NOBLOB", "MINIMAL"} {
			t.Run(key+" "+image, func(t *testing.T) {
				f := newFixture(t)
				f.run(`CREATE TABLE t (id INT ` + key + `, a INT, b INT, body TEXT, hidden INT INVISIBLE DEFAULT 4,
					v INT AS (a + b) VIRTUAL, s INT AS (a * 2) STORED, vv INT AS (v + 1) VIRTUAL, vb TEXT AS (CONCAT(body, a)) VIRTUAL,
					other INT AS (b + LENGTH(body)) VIRTUAL, at DATETIME(6) ON UPDATE NOW(6));
					INSERT INTO t (id, a, b, body) VALUES (1, 1, 10, 'x'); SET binlog_row_image = ` + image)
				old := f.selected()[0]
				pair := f.changes("UPDATE t SET a = 2")[0]
				for _, side := range [][2]schema.Row{{pair.Before, old}, {pair.After, f.selected()[0]}} {
					logged, selected := side[0], side[1]
					for i, field := range logged.Shape.Fields {
						if want := selected.Value(selected.Shape.Index(field.Name)); string(logged.Value(i)) != string(want) {
							t.Errorf("%s differs: logged %s, selected %s", field.Name, logged.JSON, selected.JSON)
						}
					}
				}
				if image == "FULL" && pair.Partial {
					t.Errorf("a full image is partial: %s -> %s", pair.Before.JSON, pair.After.JSON)
				}
			})
		}
	}
}

func TestPartitionedTable(t *testing.T) {
	f := newFixture(t)
	f.run("CREATE TABLE t (id INT PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 2")
	f.want("INSERT INTO t VALUES (1); UPDATE t SET id = 2", ` -> {"id":1}`, `{"id":1} -> {"id":2}`)
}

func TestTableMapWithoutNames(t *testing.T) {
	f := newFixture(t)
	f.run("CREATE TABLE t (id INT PRIMARY KEY); SET GLOBAL binlog_row_metadata = MINIMAL")
	defer f.run("SET GLOBAL binlog_row_metadata = FULL")
	tableMap := f.events("INSERT INTO t VALUES (1)")[0].tableMap
	if _, err := NewTable(tableMap, f.Server.MariaDB, nil, everything, everything); !errors.Is(err, errNoMetadata) {
		t.Errorf("got %v, want errNoMetadata", err)
	}
	name, err := Identify(tableMap)
	testserver.Must(t, err)
	if want := (schema.TableName{DB: f.Name, Name: "t"}); name != want {
		t.Errorf("identified %s, want %s", name, want)
	}
}

func TestDamagedEventAddsNoRows(t *testing.T) {
	f := newFixture(t)
	f.run("CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(9))")
	e := f.events("INSERT INTO t VALUES (1, 'a'), (2, 'b')")[0]
	for name, damaged := range map[string]event{
		"cut short":     {kind: e.kind, body: e.body[:len(e.body)-1]},
		"no header":     {kind: e.kind, body: e.body[:5]},
		"another event": {kind: replication.QUERY_EVENT, body: e.body},
	} {
		if pairs, err := f.table(e.tableMap).Decode(new(schema.Arena), damaged.kind, damaged.body, make([]Pair, 1)); err == nil || len(pairs) != 1 {
			t.Errorf("%s: %d pairs, error %v", name, len(pairs), err)
		}
	}
}

// Each family of servers logs some things that the other lacks.
func TestServersOwnFeatures(t *testing.T) {
	tests := map[string]func(*fixture){"partial JSON": partialJSON, "hidden index columns": functionalIndexes, "columns in JSON": columnsInJSON}
	if server(t).MariaDB {
		tests = map[string]func(*fixture){
			"compressed events": compressedEvents, "compressed columns": compressedColumns, "old temporal formats": oldTemporalFormats,
			"long unique key": longUniqueKey, "implicit versioning": implicitVersioning, "explicit versioning": explicitVersioning,
			"two-digit year": twoDigitYear,
		}
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) { test(newFixture(t)) })
	}
}

func partialJSON(f *fixture) {
	f.run(`CREATE TABLE t (id INT PRIMARY KEY, a JSON, b JSON, c INT);
		INSERT INTO t VALUES (1, '[1]', '{"k": "a long enough text", "l": "and another to go with it"}', 1)`)
	f.before = only()
	// The server changes the value in place, leaving a gap in it.
	f.want("UPDATE t SET b = JSON_SET(b, '$.k', 'short')", `{"id":1} -> {"id":1,"a":[1],"b":{"k":"short","l":"and another to go with it"},"c":1}`)
	f.run("SET binlog_row_value_options = PARTIAL_JSON")
	f.want("UPDATE t SET b = JSON_SET(b, '$.k', 1), c = 2", `{"id":1} -> {"id":1,"a":[1],"c":2} partial`)
	f.want("UPDATE t SET a = NULL, b = '2'; UPDATE t SET a = '[3]'", `{"id":1} -> {"id":1,"a":null,"b":2,"c":2}`, `{"id":1} -> {"id":1,"a":[3],"b":2,"c":2}`)
	f.run(`UPDATE t SET b = '{"k": 1, "l": "a text that is longer than the diff"}'; SET binlog_row_image = MINIMAL`)
	f.want("UPDATE t SET b = JSON_REMOVE(b, '$.k'), c = 3", `{"id":1} -> {"id":1,"c":3} partial`)
}

func functionalIndexes(f *fixture) {
	f.run("CREATE TABLE t (id INT PRIMARY KEY, j JSON, INDEX ((id + 1)), INDEX ((CAST(j AS UNSIGNED ARRAY)))); ALTER TABLE t ADD z INT UNSIGNED")
	f.want("INSERT INTO t VALUES (1, '[2]', 4294967295); UPDATE t SET j = '[3]'",
		` -> {"id":1,"j":[2],"z":4294967295}`, `{"id":1,"j":[2],"z":4294967295} -> {"id":1,"j":[3],"z":4294967295}`)
}

func columnsInJSON(f *fixture) {
	f.run(`CREATE TABLE t (id INT PRIMARY KEY, a TIMESTAMP(3), b BIT(9), c BLOB, d BINARY(57), e YEAR, f DECIMAL(30,10), g VARBINARY(9), j JSON NOT NULL);
		INSERT INTO t (id, a, b, c, d, e, f, g) VALUES (1, NOW(3), 5, '', 'd', 2027, 1.5, 'g')`)
	unset := f.selected()[0]
	pair := f.changes("UPDATE t SET j = JSON_ARRAY(a, b, c, d, e, f, g, CONCAT(g, g), UNHEX('ff'))")[0]
	wantSame(f.t, pair.Before, unset)
	wantSame(f.t, pair.After, f.selected()[0])
}

func compressedEvents(f *fixture) {
	f.run("CREATE TABLE t (id INT PRIMARY KEY, a TEXT); SET GLOBAL log_bin_compress = ON")
	defer f.run("SET GLOBAL log_bin_compress = OFF")
	const statements = "INSERT INTO t VALUES (1, REPEAT('a', 999)); UPDATE t SET id = 2; DELETE FROM t"
	for _, e := range f.events(statements) {
		if format, _ := formatOf(e.kind); !format.compressed {
			f.t.Errorf("the server logged a %s", e.kind)
		}
	}
	f.before, f.after = only(), only()
	f.want(statements, ` -> {"id":1}`, `{"id":1} -> {"id":2}`, `{"id":2} -> `)
}

func compressedColumns(f *fixture) {
	f.run(`CREATE TABLE t (a VARCHAR(255) COMPRESSED CHARSET latin1, b BLOB COMPRESSED, c VARCHAR(9) COMPRESSED,
		id INT PRIMARY KEY, d DECIMAL(3,1), e VARCHAR(9) CHARSET koi8r)`)
	f.want("INSERT INTO t VALUES (REPEAT('a', 255), 'b', 'c', 1, 2, 'Ж')", ` -> {"id":1,"d":"2.0","e":"Ж"} partial`)
}

func oldTemporalFormats(f *fixture) {
	f.run("SET GLOBAL mysql56_temporal_format = OFF")
	defer f.run("SET GLOBAL mysql56_temporal_format = ON")
	columns, values := "", ""
	for _, kind := range []string{"TIME", "DATETIME", "TIMESTAMP"} {
		for _, digits := range "0123456" {
			columns, values = columns+kind+string(digits)+" "+kind+"("+string(digits)+"), ", values+"NOW(6), "
		}
	}
	f.run("CREATE TABLE t (" + columns + "id INT PRIMARY KEY)")
	f.want("INSERT INTO t VALUES ("+values+"1), ("+values+"2)", ` -> {"id":1} partial`, ` -> {"id":2} partial`)
}

func twoDigitYear(f *fixture) {
	f.run("CREATE TABLE t (id INT PRIMARY KEY, y YEAR(2))")
	pairs := f.changes("INSERT INTO t VALUES (1, 2027), (2, 1999), (3, 2000), (4, 1950), (5, 'bad')")
	for n, row := range f.selected() {
		wantSame(f.t, pairs[n].After, row)
	}
}

func longUniqueKey(f *fixture) {
	f.run("CREATE TABLE t (id INT PRIMARY KEY, a TEXT UNIQUE)")
	f.want("INSERT INTO t VALUES (1, 'a')", ` -> {"id":1,"a":"a"}`)
}

func implicitVersioning(f *fixture) {
	f.run("CREATE TABLE t (id INT PRIMARY KEY, a INT) WITH SYSTEM VERSIONING")
	const statements = "INSERT INTO t VALUES (1, 1); UPDATE t SET a = 2; DELETE FROM t; DELETE HISTORY FROM t"
	f.want(statements, ` -> {"id":1,"a":1}`, `{"id":1,"a":1} -> {"id":1,"a":2}`, `{"id":1,"a":2} -> `)
	f.run("SET binlog_row_image = MINIMAL")
	f.before, f.after = only(), only()
	f.want(statements, ` -> {"id":1}`, `{"id":1} -> {"id":1}`, `{"id":1} -> `)
}

func explicitVersioning(f *fixture) {
	f.run(`CREATE TABLE t (id INT PRIMARY KEY, a INT, since TIMESTAMP(6) AS ROW START, till TIMESTAMP(6) AS ROW END,
		PERIOD FOR SYSTEM_TIME (since, till)) WITH SYSTEM VERSIONING; INSERT INTO t (id, a) VALUES (1, 1)`)
	pairs := f.changes("UPDATE t SET a = 2")
	if len(pairs) != 1 {
		f.t.Fatalf("an update gave %d changes", len(pairs))
	}
	wantSame(f.t, pairs[0].After, f.selected()[0])
	f.before = only()
	f.want("DELETE FROM t", `{"id":1} -> `)
}

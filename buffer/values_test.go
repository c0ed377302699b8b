package buffer

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cachesync/cachesync/internal/testserver"
)

// columnCases holds a type, and then values as a client might write them.
var columnCases = [][]string{
	{"TINYINT", "-128", "true", `"+7"`},
	{"BIGINT UNSIGNED", "18446744073709551615", "1", "9007199254740993"},
	{"BIT(64)", "18446744073709551615", "5", "0"},
	{"YEAR", "0", "2155", "null"},
	{"DECIMAL(65,30)", `"-99999999999999999999999999999999999.999999999999999999999999999999"`, "1.5", `"-0.0"`},
	{"FLOAT", "1.2345678", "3.4028235e38", "1.00000001"},
	{"DOUBLE", "5e-324", "0.1", "1e22"},
	{"DOUBLE(8,2)", "1.239", "-2.5", "0"},
	{"CHAR(4)", `"a  "`, `"😀"`, `""`},
	{"VARCHAR(9) CHARACTER SET latin1", `"€é "`, `"'\\\u0000?"`, "null"},
	{"TEXT CHARACTER SET gbk", `"汉字"`, `"\"\n"`, `""`},
	{"ENUM('2','1')", `"1"`, `"2"`, "null"},
	{"SET('a','b')", `"b,a,b"`, `""`, `"b"`},
	{"BINARY(3)", `"AQ=="`, `"/wAA"`, "null"},
	{"BLOB", `""`, `"J1wA/w=="`, "null"},
	{"POINT", `"AAAAAAEBAAAAAAAAAAAA8D8AAAAAAAAAQA=="`, "null", `"AAAAAAEBAAAAAAAAAAAAAEAAAAAAAAAAQA=="`},
	{"DATE", `"0000-00-00"`, `"2028-02-29"`, `"2027-01-02T00:00:00Z"`},
	{"TIME(3)", `"-838:59:58.5"`, `"-00:00:00"`, `"01:02:03"`},
	{"DATETIME(2)", `"9999-12-31 23:59:59"`, `"2027-01-02T03:04:05.678+01:00"`, `"0001-01-01T00:00:00Z"`},
	{"TIMESTAMP(6) NULL", `"2027-01-02T03:04:05.12Z"`, `"0000-00-00T00:00:00Z"`, "null"},
}

// What is read before a flush must be what MySQL then holds, and must be writable unchanged.
func TestValuesAreShownAsMySQLStoresThem(t *testing.T) {
	cases := columnCases
	if !testserver.SharedMySQL(t).MariaDB {
		cases = append(cases, []string{"JSON", `{"bb": [1, "\u00e9"], "a": 1, "c": {}, "a": 2.5}`, `"text"`, "18446744073709551615"})
	}
	var columns []string
	for i, c := range cases {
		columns = append(columns, fmt.Sprint("c", i, " ", c[0]))
	}
	object := func(n int) string {
		var members []string
		for i, c := range cases {
			members = append(members, fmt.Sprintf(`"c%d":%s`, i, c[1+n%3]))
		}
		return "{" + strings.Join(members, ",") + "}"
	}
	f := setUp(t, "CREATE TABLE items (id INT, tag VARBINARY(4), "+strings.Join(columns, ", ")+", note VARCHAR(9) DEFAULT 'it is', price DECIMAL(4,2) DEFAULT 1.5, PRIMARY KEY (id, tag))",
		`item: {table: items, key: "item:{id}:{tag}", write: behind}`)
	shown := map[string]string{}
	for round := range 3 { // inserts, updates, and what was read
		for n := range 3 {
			key, value := fmt.Sprintf("item:%d:ff00", n), object(n+round)
			if round == 2 {
				value = shown[key]
			}
			f.want("SET "+key+" "+value, "0")
			if now := f.say("GET " + key); round < 2 {
				shown[key] = now
			}
		}
		if status, _ := f.Status(); status.Pending != 3 {
			t.Fatalf("the reads needed a flush: %+v", status)
		}
		f.wantFlushed("SELECT COUNT(*) FROM items", "3")
		f.forget()
		for key, value := range shown {
			f.want("GET "+key, value)
		}
	}
}

func TestWhatCannotBeWrittenCanBeWrittenBack(t *testing.T) {
	f := setUp(t, `CREATE TABLE items (id INT PRIMARY KEY, n INT, twice INT AS (2 * n), kind ENUM('a'), doc JSON, made DATETIME DEFAULT NOW());
		INSERT IGNORE INTO items (id, n, kind, doc) VALUES (1, -5, 'wrong', JSON_OBJECT('on', DATE '2027-01-02'))`,
		`item: {table: items, key: "item:{id}", write: behind, writable: [n, kind, doc], min: {n: 0}}`)
	row, dated := f.say("GET item:1"), f.db.Text(t, "SELECT JSON_TYPE(JSON_EXTRACT(doc, '$.on')) FROM items")
	f.want("SET item:1 "+row, "0", "GET item:1", row, "HINCRBY item:1 n 1", "-4", `SET item:2 {"n":4}`, "0")
	if got := f.say("GET item:2"); !strings.Contains(got, `"twice":8`) || !strings.Contains(got, `"made":"2`) {
		t.Errorf("a new row is %s", got)
	}
	f.wantFlushed("SELECT JSON_TYPE(JSON_EXTRACT(doc, '$.on')) FROM items WHERE id = 1", dated)
}

func TestValidation(t *testing.T) {
	f := setUp(t, `CREATE TABLE items (id INT PRIMARY KEY, name VARCHAR(3) CHARACTER SET latin1 NOT NULL, n TINYINT UNSIGNED, big BIGINT, day DATE,
		price DECIMAL(4,2), fixed INT, secret INT, twice INT AS (2 * n)); CREATE TABLE heap (id INT PRIMARY KEY) ENGINE=MyISAM;
		INSERT INTO items (id, name, big) VALUES (1, 'a', 1)`,
		`item: {table: items, key: "item:{id}", write: behind, exclude: [secret], writable: [name, n, big, day, price], min: {price: 0.5}},
		heap: {table: heap, key: "heap:{id}", write: behind}`)
	f.want(
		`SET item:1 [1]`, "-JSON object", `SET item:1 {"n":1} x`, "-JSON object",
		`SET item:1 {"nope":1}`, `-no column "nope"`, `HSET item:1 secret 1`, "-no column",
		`SET item:1 {"id":2}`, "-agree with the key", `HSET item:1 fixed 1`, "-not writable", `HSET item:1 twice 1`, "-generated",
		`SET item:1 {"name":null}`, "-cannot be NULL", `SET item:1 {"name":1}`, "-JSON number", `SET item:2 {"n":1}`, "-needs column name",
		`HSET item:1 name four`, "-at most 3 characters", `HSET item:1 name 😀`, "-latin1",
		`HSET item:1 n 256`, "-0 to 255", `HSET item:1 day 2027-02-29`, "-its month",
		`HSET item:1 price 1.234`, "-2 after", `HSET item:1 price 0.49`, "-min of 0.5",
		`HINCRBY item:1 n 1`, "-is NULL", `HINCRBY item:1 price 1`, "-not an integer", `HINCRBY item:1 big x`, "-not an integer",
		`HINCRBY item:1 big 9223372036854775807`, "-overflow",
		`DEL item:1`, "-deletes: true", `SET heap:1 {}`, "-ENGINE=InnoDB",
	)
	if status, _ := f.Status(); status.Accepted != 0 {
		t.Errorf("%d refused writes were kept", status.Accepted)
	}
}

package rows

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/schema"
)

// literals is a column type, then pairs of a SQL value and the JSON that it must give.
type literals []string

var everywhere = []literals{
	{"TINYINT(1)", "-128", "-128", "127", "127"},
	{"YEAR", "0", "0", "1901", "1901", "2155", "2155"},
	{"TINYINT UNSIGNED", "255", "255"},
	{"BIT(1)", "0", "0", "1", "1"},
	{"SMALLINT", "-32768", "-32768"},
	{"BIT(9)", "257", "257"},
	{"SMALLINT UNSIGNED", "65535", "65535"},
	{"MEDIUMINT", "-8388608", "-8388608", "-1", "-1"},
	{"MEDIUMINT UNSIGNED", "16777215", "16777215"},
	{"INT DEFAULT 7", "-2147483648", "-2147483648", "NULL", "null"},
	{"INT(8) ZEROFILL", "42", "42", "4294967295", "4294967295"},
	{"BIGINT", "-9223372036854775808", "-9223372036854775808", "9007199254740993", "9007199254740993"},
	{"BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615"},
	{"BIT(64)", "18446744073709551615", "18446744073709551615", "x'3132'", "12594"},
	{"DECIMAL(10,2)", "1.5", `"1.50"`, "-0.01", `"-0.01"`, "0", `"0.00"`, "-0.001", `"0.00"`},
	{"DECIMAL(8,2) ZEROFILL", "1.5", `"1.50"`, "0", `"0.00"`},
	{"DECIMAL(4,0) ZEROFILL", "0", `"0"`, "100", `"100"`},
	{"DECIMAL(9,9)", "-0.000000001", `"-0.000000001"`},
	{"DECIMAL(18,0)", "1000000000", `"1000000000"`},
	{"DECIMAL(65,30)", "-" + nines(35) + "." + nines(30), `"-` + nines(35) + "." + nines(30) + `"`},
	{"FLOAT", "1.2345678", "1.2345678", "3.4028234e38", "3.4028235e+38", "1e-6", "0.000001", "1e-7", "1e-7", "16777216", "16777216"},
	{"FLOAT(7,2) ZEROFILL", "1.1", "1.1"},
	{"DOUBLE", "-0e0", "0", "0.1", "0.1", "1e21", "1e+21", "1e20", "100000000000000000000", "5e-324", "5e-324", "-1.7976931348623157e308", "-1.7976931348623157e+308"},
	{"DATE", "'0000-00-00'", `"0000-00-00"`, "'9999-12-31'", `"9999-12-31"`, "'0001-02-31'", `"0001-02-31"`, "'2027-00-00'", `"2027-00-00"`},
	{"TIME", "'-838:59:59'", `"-838:59:59"`, "'838:59:59'", `"838:59:59"`, "'00:00:00'", `"00:00:00"`},
	{"TIME(1)", "'-00:00:00.1'", `"-00:00:00.1"`, "'-01:00:00'", `"-01:00:00.0"`},
	{"TIME(4)", "'-100:00:01.0001'", `"-100:00:01.0001"`},
	{"TIME(6)", "'-00:00:00.000001'", `"-00:00:00.000001"`},
	{"DATETIME", "'0000-00-00'", `"0000-00-00 00:00:00"`, "'9999-12-31 23:59:59'", `"9999-12-31 23:59:59"`},
	{"DATETIME(6)", "'2027-01-02 03:04:05.12'", `"2027-01-02 03:04:05.120000"`, "0", `"0000-00-00 00:00:00.000000"`},
	{"TIMESTAMP NULL", "'1970-01-01 05:30:01'", `"1970-01-01T00:00:01Z"`, "'2038-01-19 08:44:07'", `"2038-01-19T03:14:07Z"`},
	{"TIMESTAMP(3) NULL", "'2027-01-02 08:34:05.12'", `"2027-01-02T03:04:05.120Z"`, "0", `"0000-00-00T00:00:00.000Z"`},
	{"GEOMETRY", "POINT(1, 2)", `"AAAAAAEBAAAAAAAAAAAA8D8AAAAAAAAAQA=="`},
	{"CHAR(5)", "' a  '", `" a"`, "''", `""`},
	{"CHAR(255)", "REPEAT('😀', 255)", `"` + strings.Repeat("😀", 255) + `"`},
	{"VARCHAR(20)", `'a "\\\n\0\b<é> '`, `"a \"\\\n\u0000\b<é> "`, "'null'", `"null"`},
	{"VARCHAR(255) CHARSET latin1", "x'80e981'", "\"€é\u0081\""},
	{"VARCHAR(9) CHARSET gbk", "x'd6d0955c'", `"中昞"`},
	{"LONGTEXT", "'text'", `"text"`},
	{"BINARY(4)", "'a'", `"YQAAAA=="`, "''", `"AAAAAA=="`, "'a   '", `"YSAgIA=="`},
	{"VARBINARY(300)", "x'ff00'", `"/wA="`, "''", `""`},
	{"MEDIUMBLOB", "x'00'", `"AA=="`},
	{`ENUM('b', 'a"', '')`, `'a"'`, `"a\""`, "'other'", `""`, "3", `""`},
	{"ENUM('é') CHARSET latin1", "1", `"é"`},
	{"ENUM(" + numbered(300) + ")", "300", `"v300"`},
	{"SET('', 'b', 'a')", "'a,b'", `"b,a"`, "0", `""`},
	{"SET(" + numbered(64) + ")", "'v64,v1'", `"v1,v64"`},
}

var onMySQL = []literals{
	{"JSON", `'{"bb": [1, -2.0, true], "c": {}, "a": null}'`, `{"a":null,"c":{},"bb":[1,-2.0,true]}`, "'null'", "null", `'"a b"'`, `"a b"`},
	{"JSON", "'[18446744073709551615, -9223372036854775808, 65536, -32769]'", "[18446744073709551615,-9223372036854775808,65536,-32769]"},
	{"JSON", "'[1e14, 1e15, 1e-15, 1e-16, 1234567890123456.75, -0.0, 1.5e300]'",
		"[100000000000000.0,1e15,0.000000000000001,1e-16,1234567890123456.8,-0.0,1.5e300]"},
	{"JSON", `JSON_OBJECT('k"\n', 'é\0\b\Z/\\ ')`, `{"k\"\n":"é\u0000\b\u001a/\\ "}`},
	{"JSON", "JSON_ARRAY(1.50, -0.001, 0.0, CAST(7 AS DECIMAL(65,30)))", "[1.50,-0.001,0.0,7." + strings.Repeat("0", 30) + "]"},
	{"JSON", "JSON_ARRAY(DATE'2027-01-02', TIME'-23:59:58.5', TIMESTAMP'2027-01-02 03:04:05')",
		`["2027-01-02","-23:59:58.500000","2027-01-02 03:04:05.000000"]`},
	{"JSON", "JSON_ARRAY(x'cafe', x'" + strings.Repeat("00", 58) + "')", `["base64:type15:yv4=","base64:type15:` + strings.Repeat("A", 76) + `\nAA=="]`},
	{"JSON", "'" + nested(100) + "'", nested(100)},
}

var onMariaDB = []literals{
	{"JSON", `'{"a": 1}'`, `"{\"a\": 1}"`},
	{"UUID", "'123e4567-e89b-12d3-a456-426655440000'", `"123e4567-e89b-12d3-a456-426655440000"`,
		"'01890a5d-ac96-774b-bcce-b302099a8000'", `"01890a5d-ac96-774b-bcce-b302099a8000"`,
		"'00000000-0000-0000-0000-000000000000'", `"00000000-0000-0000-0000-000000000000"`},
	{"INET4", "'10.0.0.0'", `"10.0.0.0"`},
	{"INET6", "'2001:db8::'", `"2001:db8::"`, "'::'", `"::"`, "'::1'", `"::1"`, "'::ffff:1.2.3.4'", `"::ffff:1.2.3.4"`,
		"'::1.2.3.4'", `"::1.2.3.4"`, "'1:0:2:3:4:5:6:7'", `"1::2:3:4:5:6:7"`},
}

var withVectors = []literals{
	{"VECTOR(3)", "STRING_TO_VECTOR('[1, 0]')", `"AACAPwAAAAA="`},
	{"VARCHAR(3) CHARSET koi8r", "'Ж'", `"Ж"`}, // the table map counts a VECTOR among those with a character set
}

func nines(n int) string { return strings.Repeat("9", n) }

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func numbered(n int) string {
	labels := make([]string, n)
	for i := range labels {
		labels[i] = fmt.Sprintf("'v%d'", i+1)
	}
	return strings.Join(labels, ",")
}

// literalsFor returns the cases for a server, with the common ones last, where
// any miscounting of the others' metadata shows.
func literalsFor(server *testserver.MySQL) []literals {
	var cases []literals
	if server.MariaDB {
		cases = append(cases, onMariaDB...)
	} else {
		cases = append(cases, onMySQL...)
	}
	if !server.MariaDB && !strings.HasPrefix(server.Version, "8.") {
		cases = append(cases, withVectors...)
	}
	return append(cases, everywhere...)
}

// at returns the nth value and its JSON, going round when they run out.
func (l literals) at(n int) (value, json string) {
	i := 1 + 2*(n%(len(l)/2))
	return l[i], l[i+1]
}

// createLiterals makes a table with a column for each case, and returns the statement that fills it.
func (f *fixture) createLiterals(cases []literals) string {
	columns, count := "id INT PRIMARY KEY", 0
	for i, c := range cases {
		columns, count = fmt.Sprintf("%s, c%d %s", columns, i, c[0]), max(count, len(c)/2)
	}
	f.run("CREATE TABLE t (" + columns + ")")
	rows := make([]string, count)
	for n := range rows {
		rows[n] = fmt.Sprint(n)
		for _, c := range cases {
			value, _ := c.at(n)
			rows[n] += ", " + value
		}
	}
	return "INSERT INTO t VALUES (" + strings.Join(rows, "), (") + ")"
}

func TestEveryTypeGivesItsLiteral(t *testing.T) {
	f := newFixture(t)
	cases := literalsFor(f.Server)
	pairs := f.changes(f.createLiterals(cases))
	selected := f.selected()
	if len(pairs) != len(selected) || len(pairs) == 0 {
		t.Fatalf("%d changes for %d rows", len(pairs), len(selected))
	}
	for n, row := range selected {
		wantSame(t, pairs[n].After, row)
		for i, c := range cases {
			if value, want := c.at(n); string(row.Value(i+1)) != want {
				t.Errorf("%.40s holding %s is %s, want %s", c[0], value, row.Value(i+1), want)
			}
		}
	}
}

// A query's result is described by the driver, not by information_schema.
func TestQueryResultRendersLikeItsTable(t *testing.T) {
	f := newFixture(t)
	f.run(f.createLiterals(literalsFor(f.Server)))
	want := f.selected()
	got := f.query("SELECT * FROM t ORDER BY id", func(result *sql.Rows) *schema.Selection {
		columns, err := schema.ResultColumns(result)
		testserver.Must(t, err)
		return schema.NewSelection(schema.TableName{}, columns, []string{"ID"}).Clone()
	})
	for n := range want {
		wantSame(t, got[n], want[n])
	}
}

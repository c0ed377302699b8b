package rows

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cachesync/cachesync/internal/testserver"
)

// collation is one that the server has.
type collation struct {
	id            uint64
	name, charset string
	maxBytes      int
}

func (f *fixture) collations() []collation {
	query := "SELECT ID, COLLATION_NAME, CHARACTER_SET_NAME, MAXLEN FROM information_schema.COLLATIONS"
	if f.Server.MariaDB {
		query = "SELECT ID, FULL_COLLATION_NAME, CHARACTER_SET_NAME, MAXLEN FROM information_schema.COLLATION_CHARACTER_SET_APPLICABILITY"
	}
	rows, err := f.Query(query + " JOIN information_schema.CHARACTER_SETS USING (CHARACTER_SET_NAME) WHERE ID <> 63 ORDER BY ID")
	testserver.Must(f.t, err)
	defer rows.Close()
	var all []collation
	for rows.Next() {
		var c collation
		testserver.Must(f.t, rows.Scan(&c.id, &c.name, &c.charset, &c.maxBytes))
		all = append(all, c)
	}
	testserver.Must(f.t, rows.Err())
	return all
}

// converted calls visit with each byte string that a query gives as b and that
// is one character in the collation, and with the server's UTF-8 for it.
func (f *fixture) converted(c collation, query string, visit func(code, text []byte)) {
	rows, err := f.Query(fmt.Sprintf(`SELECT b, CONVERT(c USING utf8mb4) FROM
		(SELECT b, CONVERT(b USING %s) COLLATE %s AS c FROM (%s) codes) texts
		WHERE CHAR_LENGTH(c) = 1 AND CAST(c AS BINARY) = b ORDER BY LENGTH(b), b`, c.charset, c.name, query))
	testserver.Must(f.t, err)
	defer rows.Close()
	for rows.Next() {
		var code, text []byte
		testserver.Must(f.t, rows.Scan(&code, &text))
		visit(code, text)
	}
	testserver.Must(f.t, rows.Err())
}

// everyCode returns a query for all the byte strings that could be a character.
// Of gb18030's four-byte codes it has the table-driven ones and both ends of the rest.
func everyCode(c collation) string {
	query := "SELECT b FROM bytes UNION ALL SELECT CONCAT(x.b, y.b) FROM bytes x, bytes y WHERE x.b >= x'80'"
	switch c.maxBytes {
	case 3:
		query += " UNION ALL SELECT CONCAT(x'8f', x.b, y.b) FROM bytes x, bytes y WHERE x.b >= x'80' AND y.b >= x'80'"
	case 4:
		query += ` UNION ALL SELECT CONCAT(x.b, y.b, z.b, w.b) FROM bytes x, bytes y, bytes z, bytes w
			WHERE x.b IN (x'81', x'82', x'83', x'84', x'90', x'e3') AND y.b BETWEEN '0' AND '9' AND z.b > x'80' AND w.b BETWEEN '0' AND '9'`
	}
	return query
}

func TestEveryCollationConvertsAsTheServerDoes(t *testing.T) {
	// How many characters that the server converts are left to it: mostly the areas for private use.
	mayRefuse := map[string]int{
		"big5": 500, "sjis": 10, "cp932": 1880, "ujis": 1900, "eucjpms": 2100, "gb2312": 2, "gb18030": 2070,
		"ascii": 128, "tis620": 9, "latin2": 1,
	}
	f := newFixture(t)
	values := make([]string, 256)
	for i := range values {
		values[i] = fmt.Sprintf("(x'%02x')", i)
	}
	f.run("CREATE TABLE bytes (b BINARY(1) PRIMARY KEY); INSERT INTO bytes VALUES " + strings.Join(values, ","))
	exhausted := map[string]bool{}
	for _, c := range f.collations() {
		query := "SELECT b FROM bytes"
		switch isUnicode := strings.HasPrefix(c.charset, "utf") || c.charset == "ucs2"; {
		case c.maxBytes == 1:
		case isUnicode || exhausted[c.charset]:
			query = fmt.Sprintf(`SELECT CAST(CONVERT(s USING %s) AS BINARY) AS b FROM
				(SELECT 'a' AS s UNION ALL SELECT 'é' UNION ALL SELECT '中' UNION ALL SELECT '😀') samples`, c.charset)
		default:
			query, exhausted[c.charset] = everyCode(c), true
		}
		set, agreed, refused := charsetOf(c.id), 0, 0
		f.converted(c, query, func(code, want []byte) {
			got, ok := code, true
			if set != nil {
				got, ok = set.appendUTF8(nil, code)
			}
			switch {
			case !ok && string(want) != "?":
				refused++
			case ok && string(got) != string(want):
				t.Errorf("%s: %x is %+q, want %+q", c.name, code, got, want)
			case ok:
				agreed++
			}
		})
		if agreed < 3 || refused > mayRefuse[c.charset] {
			t.Errorf("%s: converted %d characters and refused %d", c.name, agreed, refused)
		}
	}
}

func TestTextAndLabelsInEveryCharset(t *testing.T) {
	f := newFixture(t)
	var columns, values []string
	seen := map[string]bool{}
	for _, c := range f.collations() {
		if seen[c.charset] {
			continue
		}
		seen[c.charset] = true
		sample := f.Text(t, "SELECT REPLACE(CONVERT(CONVERT('a\"éЖαשกԱა中ｱ한😀' USING "+c.charset+") USING utf8mb4), '?', '')")
		if c.charset == "big5" { // its Cyrillic is not the web's
			sample = strings.ReplaceAll(sample, "Ж", "")
		}
		for i, kind := range []string{"CHAR(20)", "TINYTEXT", "ENUM('x', '%s')", "SET('x', '%s')"} {
			// The data dictionary cannot hold a label from outside the basic plane.
			value := sample
			if strings.Contains(kind, "%s") {
				value = strings.TrimSuffix(sample, "😀")
				kind = fmt.Sprintf(kind, value)
			}
			columns = append(columns, fmt.Sprintf("%s_%d %s CHARACTER SET %s", c.charset, i, kind, c.charset))
			values = append(values, "'"+value+"  '")
		}
	}
	f.run("CREATE TABLE t (id INT PRIMARY KEY, " + strings.Join(columns, ", ") + ")")
	logged := f.changes("INSERT INTO t VALUES (1, " + strings.Join(values, ", ") + ")")[0].After
	wantSame(t, logged, f.selected()[0])
	for column, want := range map[string]string{"latin1_0": `a"é`, "koi8r_1": `a"Ж  `, "gbk_2": `a"éЖα中`, "utf16le_0": `a"éЖαשกԱა中ｱ한😀`} {
		if got := logged.Text(logged.Shape.Index(column)); string(got) != want {
			t.Errorf("%s is %q, want %q", column, got, want)
		}
	}
}

func TestDoubtfulTextIsAbsent(t *testing.T) {
	f := newFixture(t)
	f.run("CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(9) CHARSET cp1250, b VARCHAR(9) CHARSET sjis, c VARCHAR(9) CHARSET ucs2)")
	f.want("INSERT INTO t VALUES (1, x'81', 'b', 'c'), (2, 'a', x'8160', x'd800'), (3, 'a', 'b', 'c')",
		` -> {"id":1,"b":"b","c":"c"} partial`, ` -> {"id":2,"a":"a"} partial`, ` -> {"id":3,"a":"a","b":"b","c":"c"}`)
	if _, ok := textRenderer(9999)(nil, []byte("a")); ok {
		t.Error("text in an unknown collation was rendered")
	}
}

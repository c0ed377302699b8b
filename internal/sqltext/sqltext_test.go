package sqltext

import (
	"strings"
	"testing"
)

func TestParametersAreOnlyFoundInCode(t *testing.T) {
	for text, want := range map[string]string{
		"SELECT :a, :`b c`,:a":                              "SELECT <a> , <b c> , <a>",
		`SELECT ':a', ":a", 'it\'s :a', 'x'':a', ` + "`:a`": `SELECT ':a', ":a", 'it\'s :a', 'x'':a', ` + "`:a`",
		"SELECT 1 /* :a */ -- :a ?\n# :a\n+:b":              "SELECT 1 /* :a */ -- :a ? # :a + <b>",
		"SELECT @n:=1, 5--:a;  -- done":                     "SELECT @n:=1, 5--<a>",
		"SELECT :a LIMIT :b, :c":                            "SELECT <a> LIMIT #b , #c",
		"SELECT 1 LIMIT 5 OFFSET :a":                        "SELECT 1 LIMIT 5 OFFSET #a",
		"SELECT (SELECT 1 LIMIT 1), :a":                     "SELECT (SELECT 1 LIMIT 1), <a>",
		"SELECT ?":                                          "has a ?: name each parameter, as in :id",
		"SELECT 1; SELECT 2":                                "has several statements: keep one SELECT",
		"SELECT 1 /*!99999 + :a */":                         "has a parameter in a /*! comment, which a server may skip: move it out",
	} {
		var got string
		if query, err := ParseQuery(text); err != nil {
			got = err.Error()
		} else {
			got = query.SQL(func(p Parameter) string {
				return map[bool]string{true: "#" + p.Name, false: "<" + p.Name + ">"}[p.Count]
			})
		}
		if got = strings.Join(strings.Fields(got), " "); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestTablesAreFoundWhereverTheyStand(t *testing.T) {
	for text, want := range map[string]string{
		"SELECT city, actor FROM a, d.b AS c, `e f` x WHERE y IN (1, z) ORDER BY p, q":      "a d.b e f",
		"SELECT * FROM ((a JOIN b USING (i, j)), c) LEFT JOIN d ON f(x, y) = a.order, e":    "a b c d e",
		"SELECT (SELECT 1 FROM a), EXTRACT(YEAR FROM x) FROM (SELECT y, z FROM b) AS t, c":  "a b c",
		"SELECT STRAIGHT_JOIN x FROM a USE INDEX FOR ORDER BY (i), b STRAIGHT_JOIN c":       "a b c",
		"SELECT 1 FROM a FORCE INDEX FOR JOIN (i), { OJ b LEFT JOIN c ON 1 }":               "a b c",
		"WITH w (n) AS (TABLE a), v AS (SELECT 1 FROM DUAL) SELECT 1 FROM w UNION TABLE b":  "a w b",
		"SELECT .5 FROM a, LATERAL (SELECT 1. FROM b) l, JSON_TABLE(x, '$' COLUMNS (y)), c": "a b c",
		"SELECT 'FROM x' /* FROM y */ FROM .a /*! JOIN d . b */ GROUP BY x, y":              "a d.b",
		"CREATE FUNCTION f() BEGIN SELECT x INTO y FROM a; FETCH FROM c INTO p, q; END":     "a",
	} {
		var names []string
		for _, name := range FindUses(text, Dialect{}).Tables {
			names = append(names, strings.TrimPrefix(name.DB+"."+name.Name, "."))
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%s reads %q, want %q", text, got, want)
		}
	}
}

func TestVolatile(t *testing.T) {
	for text, want := range map[string]string{
		"SELECT 1 FROM t WHERE d > now () ORDER BY RAND()": "NOW()",
		"SELECT current_date":                              "CURRENT_DATE()",
		"SELECT UNIX_TIMESTAMP()":                          "UNIX_TIMESTAMP()",
		"SELECT @@hostname":                                "a variable",
		"SELECT UNIX_TIMESTAMP(d), now, t.utc_date, user, '@ NOW()' FROM user": "",
		"CREATE DEFINER=`a`@`%` VIEW v AS select 1":                            "",
	} {
		if got := FindUses(text, Dialect{}).Volatile; got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func FuzzQuery(f *testing.F) {
	f.Add("WITH w (n) AS (SELECT :a, 'x''' /*! 1 */ FROM `d`.t) SELECT f(n) FROM w LIMIT :`b`; # c")
	f.Fuzz(func(t *testing.T, text string) {
		FindUses(text, Dialect{ANSIQuotes: len(text)%2 == 0})
		query, err := ParseQuery(text)
		if err != nil {
			return
		}
		marks := 0
		lexer := Lexer{Dialect: Dialect{MariaDB: true}, Rest: query.SQL(func(Parameter) string { return "?" })}
		for token := lexer.Next(); token.Kind != End; token = lexer.Next() {
			if token.keyword() == "?" {
				marks++
			}
		}
		if marks != len(query.Parameters) {
			t.Errorf("%d placeholders for %d parameters", marks, len(query.Parameters))
		}
	})
}

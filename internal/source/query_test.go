package source

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/schema"
)

// cacheOf reads a cache's entry, which is YAML without its braces.
func (f fixture) cacheOf(t *testing.T, entry string) config.Definition {
	t.Helper()
	cfg, err := config.Parse(fmt.Appendf(nil, "{mysql: {dsn: %q}, caches: {test: {%s}}}", f.DSN, entry), config.UseMySQL)
	testserver.Must(t, err)
	return cfg.Caches[0].Definition
}

const blog = `
	CREATE TABLE authors (id INT PRIMARY KEY, name VARCHAR(20));
	CREATE TABLE posts (id INT PRIMARY KEY, author_id INT, title VARCHAR(20), rating DECIMAL(3,1), at DATETIME);
	CREATE TABLE votes (id INT PRIMARY KEY, post_id INT);
	INSERT INTO authors VALUES (1, 'Ada'), (2, 'Bo');
	INSERT INTO posts VALUES (1, 1, 'b', 2, NULL), (2, 1, 'a', 2, NULL), (3, 1, 'c', -0.5, NULL), (4, 1, 'b', 9, NULL), (5, 1, NULL, 1, NULL), (6, 1, 'd', NULL, NULL)`

func TestQueryFormats(t *testing.T) {
	f := newFixture(t, blog)
	const rest = `, key: "k:{id}", depends_on: {posts: {id: author_id}}, query: "SELECT title, rating FROM posts WHERE author_id = :ID AND ':id' <> '' ORDER BY id; -- :no"`
	for format, want := range map[string]string{"list": "b a c b d", "set": "b a c d", "zset": "c -0.5 a 2.0 b 9.0"} {
		values, err := f.bind(t, f.cacheOf(t, "format: "+format+rest)).Load(t.Context(), []string{"k:1", "k:2", "k:01", "k:1"})
		testserver.Must(t, err)
		if got := bytes.Join(values[0].Items, []byte(" ")); string(got) != want || values[1].Exists() || values[2].Exists() || !values[3].Exists() {
			t.Errorf("%s: got %s and then %v, want %s", format, got, values[1:], want)
		}
	}
	wantLoaded(t, f.bind(t, f.cacheOf(t,
		`key: "k:{id}:{n}", depends_on: {posts: {id: author_id}}, query: "SELECT title, rating FROM posts WHERE author_id = :id ORDER BY id LIMIT :n"`)),
		"k:1:2", `[{"title":"b","rating":"2.0"},{"title":"a","rating":"2.0"}]`, "k:2:2", "[]", "k:01:2", "", "k:99999999999:2", "")
}

func TestOnlyTheSpellingThatARowRendersFindsIt(t *testing.T) {
	f := newFixture(t, `
		CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(9) COLLATE utf8mb4_general_ci, old VARCHAR(9) CHARSET latin1,
			price DECIMAL(5,2), at TIMESTAMP(1) NULL, y YEAR, lap TIME, raw VARBINARY(2));
		INSERT INTO t VALUES (1, 'bob', 'é?', 1.5, FROM_UNIXTIME(86400), 2027, 0, x'ab')`)
	for column, spellings := range map[string][]string{
		"name":  {"bob", "BOB", "bob ", "böb", "' OR '1"},
		"old":   {"é?", "É?", "é? ", "é漢"},
		"price": {"1.50", "1.5", "1.500", "01.50"},
		"at":    {"1970-01-02T00:00:00.0Z", "1970-01-02T00:00:00Z", "1970-01-02T00:00:00.00Z"},
		"y":     {"2027", "27"},
		"lap":   {"00:00:00", "-00:00:00"},
		"raw":   {"ab", "AB"},
	} {
		ways := []string{"{v: " + column + "}"}
		if column != "old" {
			ways = append(ways, fmt.Sprintf(`[{v: %s}, "SELECT %[1]s FROM t WHERE id = :id"]`, column))
		}
		for _, way := range ways {
			b := f.bind(t, f.cacheOf(t, fmt.Sprintf(`key: "k:{v}", format: list, query: "SELECT id FROM t WHERE %s = :v", depends_on: {t: %s}`, column, way)))
			for i, spelling := range spellings {
				values, err := b.Load(t.Context(), []string{"k:" + spelling})
				if testserver.Must(t, err); values[0].Exists() != (i == 0) || values[0].Err != nil {
					t.Errorf("%s %q gives %v", column, spelling, values[0])
				}
			}
		}
	}
}

func TestAnExactComparisonStillUsesTheIndex(t *testing.T) {
	f := newFixture(t, `
		CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(9), old VARCHAR(9) CHARSET latin1, other INT, KEY (name), KEY (old));
		INSERT INTO t WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 500) SELECT i, i, i, i FROM n`)
	for _, column := range []string{"name", "old"} {
		b := f.bind(t, f.cacheOf(t, fmt.Sprintf(`key: "k:{v}", query: "SELECT other FROM t WHERE %s = :v", depends_on: {t: {v: %[1]s}}`, column)))
		before := f.counter(t, "Handler_read%next")
		wantLoaded(t, b, "k:7", `[{"other":7}]`, "k:8", `[{"other":8}]`)
		if read := f.counter(t, "Handler_read%next") - before; read > 100 {
			t.Errorf("by %s, %d rows were read", column, read)
		}
	}
}

func TestOneKeysFailureSparesTheOthers(t *testing.T) {
	f := newFixture(t, blog+`;
		CREATE TABLE digits (d INT PRIMARY KEY); INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9), (10);
		CREATE FUNCTION vote(post INT) RETURNS INT DETERMINISTIC BEGIN INSERT INTO votes VALUES (post, post); RETURN 1; END`)
	for query, want := range map[string]string{
		"SELECT 1 AS n FROM digits a, digits b, digits c, digits d, digits e WHERE :id = 1":                 "more than 100000 rows",
		"SELECT GROUP_CONCAT(REPEAT('x', 2000000)) AS n FROM digits WHERE :id = 1 HAVING n IS NOT NULL":     "16 MiB",
		"SELECT (SELECT id FROM posts WHERE author_id = :id) AS n FROM posts WHERE author_id = :id LIMIT 1": "MySQL error 1242",
	} {
		b := f.bind(t, f.cacheOf(t, fmt.Sprintf(`key: "k:{id}", query: %q, depends_on: [digits, posts]`, query)))
		values, err := b.Load(t.Context(), []string{"k:1", "k:2"})
		testserver.Must(t, err)
		if wantPhrases(t, values[0].Err, want); values[0].Exists() || string(values[1].JSON) != "[]" {
			t.Errorf("%s gives %.80s and %.80s", query, values[0].JSON, values[1].JSON)
		}
	}
	// Servers differ in whether they notice the write before it is reached.
	b, err := f.source.Bind(t.Context(), f.cacheOf(t, `key: "k", query: "SELECT vote(id) AS n FROM posts", depends_on: [posts]`))
	if err == nil {
		values, loadErr := b.Load(t.Context(), []string{"k"})
		testserver.Must(t, loadErr)
		err = values[0].Err
	}
	wantPhrases(t, err, "1792")
}

func TestQueryRefusals(t *testing.T) {
	f := newFixture(t, blog+`;
		CREATE VIEW voted AS SELECT post_id FROM votes;
		CREATE VIEW popular AS SELECT id, author_id FROM posts WHERE id IN (SELECT post_id FROM voted);
		CREATE VIEW recent AS SELECT id FROM posts WHERE at > NOW();
		CREATE FUNCTION score(post INT) RETURNS INT READS SQL DATA RETURN (SELECT COUNT(*) FROM votes WHERE post_id = post);
		CREATE VIEW scored AS SELECT score(id) AS s FROM posts`)
	const posts, byPost = "posts: {id: author_id}", "SELECT author_id FROM posts WHERE id = :post_id"
	votes := "table " + f.Name + ".votes, which is not in depends_on"
	for _, c := range []struct{ query, dependsOn, more, want string }{
		{query: "SELECT title FROM posts JOIN votes v ON v.post_id = posts.id", want: "the query reads " + votes},
		{query: "SELECT id FROM popular", want: ".voted, reads " + votes},
		{query: "SELECT score(id) FROM posts", want: ".score, reads " + votes},
		{query: "SELECT s FROM scored", want: ".score, reads " + votes},
		{query: "SELECT s FROM scored, popular", dependsOn: posts + ", votes: " + byPost},
		{query: "WITH w AS (SELECT title AS votes FROM posts authors) SELECT votes FROM w"},
		{query: "SELECT id FROM popular", dependsOn: "popular: all", want: "is a view"},
		{query: "SELECT id FROM recent", want: "(), so its result can change"},
		{query: "SELECT id FROM posts ORDER BY RAND()", more: "ttl: never", want: "uses RAND()"},
		{query: "SELECT id FROM recent", more: "ttl: 1m"},
		{query: "SELECT id FROM posts WHERE id = :di", want: ":di, which is not a field"},
		{query: "SELECT id FROM posts WHERE id = ?", want: "name each parameter"},
		{query: "SELECT nothing FROM posts", want: "nothing"},
		{query: "SELECT id INTO @x FROM posts", want: "MySQL refuses the query"},
		{query: "WITH w AS (SELECT 1) DELETE FROM posts", want: "MySQL refuses the query"},
		{query: "SELECT id, at FROM posts", more: "format: zset", want: "UNIX_TIMESTAMP"},
		{dependsOn: "posts: {id: author}", want: `"author_id"`},
		{dependsOn: posts + ", authors: {id: name}", want: "differ in type"},
		{dependsOn: "votes: " + byPost, want: "reads table " + f.Name + ".posts"},
		{dependsOn: "posts: SELECT author_id FROM posts WHERE id = :id", want: "in a circle"},
		{dependsOn: posts + ", votes: " + byPost + " AND at < NOW()", want: "could miss keys"},
		{dependsOn: posts + ", votes: SELECT author_id FROM posts WHERE id = :post", want: `"post_id"`},
		{dependsOn: posts + `, votes: "SELECT id, title FROM posts WHERE id = :post_id"`, want: `"title", which is not one of the fields`},
	} {
		entry := fmt.Sprintf(`key: "k:{id}", query: %q, depends_on: {%s}, %s`, cmp.Or(c.query, "SELECT 1"), cmp.Or(c.dependsOn, posts), c.more)
		_, err := f.source.Bind(t.Context(), f.cacheOf(t, entry))
		if refused := IsUnusable(err); refused != (c.want != "") || err != nil && (!refused || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s\n got %v\nwant %q", entry, err, c.want)
		}
	}

	account, dsn := newUser(t, f.Database)
	f.Run(t, "GRANT SELECT ON posts TO "+account+"; GRANT SELECT ON voted TO "+account+"; GRANT SELECT, SHOW VIEW ON scored TO "+account)
	bind := func(query string) error {
		_, err := open(t, dsn+f.Name).Bind(t.Context(), f.cacheOf(t, `key: "k", depends_on: [posts], query: "`+query+`"`))
		return err
	}
	testserver.Must(t, bind("WITH w AS (SELECT id FROM posts) SELECT id FROM w"))
	wantUnusable(t, bind("SELECT * FROM voted"), "GRANT SHOW VIEW")
	wantUnusable(t, bind("SELECT * FROM scored"), ".score, and", "may not see")
	f.Run(t, "GRANT SHOW VIEW ON voted TO "+account)
	wantUnusable(t, bind("SELECT * FROM voted"), votes)
}

func TestLookUpIsBatched(t *testing.T) {
	f := newFixture(t, blog+`; INSERT INTO authors VALUES (3, 'ADA'), (4, NULL)`)
	template, err := schema.ParseTemplate("k:{name}", true)
	testserver.Must(t, err)
	changed := Changed{Types: []schema.Type{schema.Integer}, Rows: [][][]byte{{nil}, {[]byte("18446744073709551615")}}}
	for id := -1; id < 70; id++ {
		changed.Rows = append(changed.Rows, [][]byte{fmt.Append(nil, id)})
	}
	var keys []string
	found := func(key []byte, _ bool) { keys = append(keys, string(key)) }
	testserver.Must(t, f.source.LookUp(t.Context(), "WITH a AS (SELECT * FROM authors) SELECT name FROM a WHERE id = :id -- all", template, changed, found))
	if slices.Sort(keys); fmt.Sprint(keys) != "[k:ADA k:Ada k:Bo]" || f.source.Stats().Queries != 2 {
		t.Errorf("found %v with %+v", keys, f.source.Stats())
	}
}

package source

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/schema"
)

const (
	users = `CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(20) UNIQUE, note TEXT);
		INSERT INTO users VALUES (7, 'bob', NULL), (8, 'a:b', 'x')`
	bob = `{"id":7,"name":"bob","note":null}`

	// upTo900 is a table of the numbers n from 1 to 900.
	upTo900 = `(WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 900) SELECT n FROM s) numbers`
)

func TestAKeyNamesExactlyTheRowThatRendersIt(t *testing.T) {
	f := newFixture(t, users)
	wantLoaded(t, f.bind(t, f.definition("users", "user:{id}")),
		"user:7", bob, "user:007", "", "user:7.0", "", "user:9", "", "user:7", bob, "other:7", "", "user:4294967303", "")
	byName := f.bind(t, f.definition("users", "name:{NAME}"))
	wantLoaded(t, byName, "name:BOB", "")
	wantLoaded(t, byName, "name:bob ", "", "name:bób", "", "name:' OR 1 -- ", "", "name:\xff", "")
	wantLoaded(t, byName, "name:BOB", "", "name:bob", bob)
}

func TestLoadGivesOnlyTheCachedColumns(t *testing.T) {
	f := newFixture(t, users)
	def := f.definition("users", "u:{name}:{id}")
	def.Format, def.Exclude = config.Hash, []string{"ID"}
	b := f.bind(t, def)
	wantLoaded(t, b, "u:a%3Ab:8", `{"name":"a:b","note":"x"}`, "u:a:b:8", "", "u:bob:8", "")
	values, err := b.Load(t.Context(), []string{"u:bob:7"})
	testserver.Must(t, err)
	if got := fmt.Sprintf("%s", values[0].Items); got != "[name bob]" || len(b.Shape.Fields) != 2 {
		t.Errorf("items %s of %v", got, b.Shape.Fields)
	}
}

type keyType struct {
	declared string
	filler   string   // a value for each n, or for as many as the type has
	rows     []string // a literal and its key, in turn
	absent   []string
}

func keyTypes(mariaDB bool) []keyType {
	wide := strings.Repeat("9", 35) + "." + strings.Repeat("9", 29)
	types := []keyType{
		{"BIGINT", "n", []string{"-9223372036854775808", "-9223372036854775808", "9007199254740993", "9007199254740993"}, []string{"9007199254740992", "9223372036854775808"}},
		{"BIGINT UNSIGNED ZEROFILL", "n", []string{"18446744073709551615", "18446744073709551615", "0", "0"}, []string{"-1", "18446744073709551614"}},
		{"BIT(64)", "n", []string{"18446744073709551615", "18446744073709551615", "0", "0"}, []string{"9223372036854775807"}},
		{"YEAR", "1901 + n % 250", []string{"0", "0", "2155", "2155"}, []string{"27", "2154"}},
		{"DECIMAL(65,30)", "n", []string{wide + "9", wide + "9", "-0.5", "-0.5" + strings.Repeat("0", 29)}, []string{wide + "8", "-0.5", "9" + wide}},
		{"FLOAT(9,2)", "n / 7", []string{"-1.23", "-1.23"}, []string{"-1.231"}},
		{"FLOAT", "POW(-1.1, n - 450)", []string{"1.2345678", "1.2345678", "1e-30", "1e-30"}, []string{"1.23457", "1e+39"}},
		{"DOUBLE", "POW(-2.1, n - 450)", []string{"0.1", "0.1", "1.7976931348623157e308", "1.7976931348623157e+308"}, []string{"0.10000000000000002"}},
		{"DATE", "'2000-01-01' + INTERVAL n DAY", []string{"'0000-00-00'", "0000-00-00", "'2027-02-30'", "2027-02-30", "'2027-00-00'", "2027-00-00"}, []string{"2027-02-31", "2027-13-01", "0000-00-01"}},
		{"DATETIME(6)", "'2000-01-01' + INTERVAL n DAY", []string{"'9999-12-31 23:59:59.999999'", "9999-12-31 23:59:59.999999", "0", "0000-00-00 00:00:00.000000"}, []string{"2000-01-02 00:00:00", "2027-02-31 00:00:00.000000"}},
		{"TIMESTAMP(3)", "FROM_UNIXTIME(n)", []string{"'2027-01-02 03:04:05.12'", "2027-01-02T03:04:05.120Z", "0", "0000-00-00T00:00:00.000Z"}, []string{"2100-01-01T00:00:00.000Z", "1970-01-01T00:00:00.000Z"}},
		{"TIME(1)", "SEC_TO_TIME((n - 450) * 6001.5)", []string{"'-838:59:59'", "-838:59:59.0", "'-00:00:00.5'", "-00:00:00.5"}, []string{"838:59:59.9", "839:00:00.0"}},
		{"BINARY(4)", "n", []string{"0xff00", "ff000000"}, []string{"ff00", "ff00000000"}},
		{"VARBINARY(4)", "n", []string{"0xc328ff", "c328ff", "''", ""}, []string{"c328ff00"}},
		{"VARCHAR(8) CHARSET utf8mb4 COLLATE utf8mb4_unicode_ci", "n", []string{"'😀'", "😀", "''", ""}, []string{"😁", " "}},
		{"VARCHAR(8) CHARSET utf8mb3", "n", []string{"'中'", "中", "'?'", "?"}, []string{"😀"}},
		{"CHAR(8) CHARSET latin1 COLLATE latin1_bin", "n", []string{"'€é'", "€é", "'?'", "?"}, []string{"中", "😀", "€é "}},
		{"VARCHAR(8) CHARSET gbk", "n", []string{"'中文'", "中文", "'?'", "?"}, []string{"😀", "한"}},
		{"VARCHAR(8) CHARSET utf16", "n", []string{"'😀'", "😀"}, []string{"x"}},
		{"ENUM('2','1','it''s','é') CHARSET latin1", "", []string{"'2'", "2", "'1'", "1", "'it''s'", "it's", "'é'", "é"}, []string{"3", "中"}},
		{"SET('a','b','😀')", "", []string{"'a,😀'", "a,😀", "''", ""}, []string{"😀,a", "b", "1"}},
	}
	if mariaDB {
		const uuid = "123e4567-e89b-12d3-a456-426614174000"
		types = append(types,
			keyType{"UUID", "MD5(n)", []string{"'" + uuid + "'", uuid}, []string{strings.ToUpper(uuid), "x"}},
			keyType{"INET6", "CONCAT('1::', n)", []string{"'::1'", "::1"}, []string{"0::1", "x"}})
	}
	return types
}

// Each type is tried alone, as part of a composite key, and across shards.
func TestEveryKeyTypeIsFoundThroughItsIndex(t *testing.T) {
	f := newFixture(t, "DO 0")
	for i, c := range keyTypes(f.Server.MariaDB) {
		t.Run(c.declared, func(t *testing.T) {
			one, two := fmt.Sprintf("t%d_1", i), fmt.Sprintf("t%d_2", i)
			script := fmt.Sprintf(`SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00';
				CREATE TABLE %s (v INT, k %s NULL UNIQUE, pad INT DEFAULT 0); CREATE TABLE %s LIKE %[1]s;`, one, c.declared, two)
			if c.filler != "" {
				script += fmt.Sprintf("INSERT IGNORE INTO %s (k) SELECT %s FROM %s;", one, c.filler, upTo900)
			}
			var want []string
			for n := 0; n < len(c.rows); n += 2 {
				script += fmt.Sprintf("INSERT INTO %s VALUES (%d, %s, 0);", one, n, c.rows[n])
				want = append(want, c.rows[n+1], fmt.Sprintf(`{"v":%d}`, n))
			}
			for _, key := range c.absent {
				want = append(want, key, "")
			}
			f.Run(t, script+"ANALYZE TABLE "+one)
			for _, way := range []struct{ table, template, prefix string }{
				{one, "k:{k}", "k:"}, {one, "k:{pad}:{k}", "k:0:"}, {fmt.Sprintf("t%d_*", i), "k:{k}", "k:"},
			} {
				def := f.definition(way.table, way.template)
				def.Columns = []string{"v"}
				b := f.bind(t, def)
				var all []string
				for n := 0; n < len(want); n += 2 {
					all = append(all, way.prefix+want[n], want[n+1])
				}
				before := f.counter(t, "Handler\\_read%next")
				overhead := f.counter(t, "Handler\\_read%next") - before
				wantLoaded(t, b, all...)
				for n := 0; n < len(all); n += 2 {
					wantLoaded(t, b, all[n:n+2]...)
				}
				if read := f.counter(t, "Handler\\_read%next") - before - 2*overhead; read > 100 {
					t.Errorf("%s from %s read %d rows", way.template, way.table, read)
				}
				wantEveryRowFound(t, f, b)
			}
		})
	}
}

// allRows renders the named columns of every row of the binding's first table.
func (f fixture) allRows(t *testing.T, b *Binding, keep func(string) bool) (all []schema.Row) {
	t.Helper()
	selected := selection(b.Tables[0], keep)
	var arena schema.Arena
	testserver.Must(t, f.source.Query(t.Context(), "SELECT "+selected.SQL()+" FROM "+b.Tables[0].Name.SQL(), nil, func(rows *sql.Rows) error {
		row, err := selected.Scan(&arena, rows)
		all = append(all, row)
		return err
	}))
	return all
}

func wantEveryRowFound(t *testing.T, f fixture, b *Binding) {
	t.Helper()
	var want []string
	for _, row := range f.allRows(t, b, func(string) bool { return true }) {
		var columns []int
		for _, field := range b.Keys.Template().Fields() {
			columns = append(columns, row.Shape.Index(field))
		}
		if key, ok := b.Keys.Template().Append(nil, row, columns); ok {
			want = append(want, string(key), string(row.AppendObject(nil, []int{0})))
		}
	}
	wantLoaded(t, b, want...)
}

// A row is read, written to another shard through Argument, and loaded from there.
func TestValuesGoBackIntoSQLAndThroughShardsUnchanged(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t_1 (id INT PRIMARY KEY, a FLOAT, b BIT(12), c YEAR, d ENUM('2','1'), e JSON, f POINT, g TIMESTAMP(2) NULL,
			h DECIMAL(5,2) ZEROFILL, i BINARY(3), j TIME(3), k TINYINT(1), l FLOAT(7,2), m TEXT CHARSET latin1, n BIT(64), o SET('a','b'),
			p BLOB, q DATETIME(6), r DATE, s DOUBLE /*!90000 , v VECTOR(2) */);
		CREATE TABLE t_2 LIKE t_1;
		INSERT INTO t_1 VALUES (1, 1.2345678, 2049, 0, '1', '{"a":"é"}', POINT(1, 2), NOW(2), 1.5, 0xff, '-100:00:00.5', 5, 1.23, '€',
			18446744073709551615, 'a,b', 0xc328, NOW(6), '0001-01-01', 0.1 /*!90000 , STRING_TO_VECTOR('[1.5,-2]') */)`)
	b := f.bind(t, f.definition("t_*", "k:{id}"))
	row := f.allRows(t, b, b.caches)[0]
	var placeholders []string
	var args []any
	for i, column := range b.Tables[0].Columns {
		argument, err := column.Argument(row.Text(i))
		testserver.Must(t, err)
		placeholders, args = append(placeholders, column.Placeholder()), append(args, argument)
	}
	insert := "INSERT INTO t_2 VALUES (" + strings.Join(placeholders, ", ") + ")"
	prepared, err := f.source.DB().PrepareContext(t.Context(), insert)
	testserver.Must(t, err)
	defer prepared.Close()
	inText := func(args ...any) (sql.Result, error) { return f.source.DB().Exec(insert, args...) }
	for _, exec := range []func(...any) (sql.Result, error){inText, prepared.Exec} {
		f.Run(t, "DELETE FROM t_1; DELETE FROM t_2")
		_, err := exec(args...)
		testserver.Must(t, err)
		wantLoaded(t, b, "k:1", string(row.JSON))
	}
}

func TestBigLoadsTakeFewQueriesOnTheIndex(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (a VARCHAR(9) CHARSET latin1, b INT, v INT, PRIMARY KEY (a, b));
		INSERT INTO t SELECT numbers.n, other.n, 0 FROM `+upTo900+`, (SELECT 1 n UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5) other; ANALYZE TABLE t`)
	b := f.bind(t, f.definition("t", "k:{a}:{b}"))
	var want []string
	for n := 1; n <= 600; n++ {
		want = append(want, fmt.Sprintf("k:%d:2", n), fmt.Sprintf(`{"a":"%d","b":2,"v":0}`, n))
	}
	before := f.counter(t, "Handler\\_read%next")
	wantLoaded(t, b, want...)
	if read := f.counter(t, "Handler\\_read%next") - before; read > 1000 || f.source.Stats() != (Stats{Queries: 2, Rows: 600}) {
		t.Errorf("read %d rows; %+v", read, f.source.Stats())
	}
}

func TestStatementsAreKeptButNotWithoutBound(t *testing.T) {
	f := newFixture(t, users)
	b := f.bind(t, f.definition("users", "user:{id}"))
	wantLoaded(t, b, "user:7", bob, "user:1", "")
	prepared := f.counter(t, "Com\\_stmt\\_prepare")
	wantLoaded(t, b, "user:7", bob, "user:1", "", "user:2", "")
	if again := f.counter(t, "Com\\_stmt\\_prepare") - prepared; again != 0 {
		t.Errorf("a batch of another size prepared %d statements", again)
	}
	for i := range 3 * statementsPerConnection {
		testserver.Must(t, f.source.Query(t.Context(), fmt.Sprintf("DO %d", i), nil, nil))
	}
	if kept := f.counter(t, "Com\\_stmt\\_prepare") - f.counter(t, "Com\\_stmt\\_close"); kept > statementsPerConnection {
		t.Errorf("%d statements are open", kept)
	}

	var name, inUse string
	testserver.Must(t, f.QueryRow("SHOW GLOBAL STATUS LIKE 'Prepared_stmt_count'").Scan(&name, &inUse))
	f.Run(t, "SET GLOBAL max_prepared_stmt_count = "+inUse)
	defer f.Run(t, "SET GLOBAL max_prepared_stmt_count = DEFAULT")
	wantLoaded(t, b, "user:7", bob)
}

func TestLoadSaysWhenTheTableHasChanged(t *testing.T) {
	for _, ddl := range []string{"ALTER TABLE users DROP note", "DROP TABLE users", "ALTER TABLE users MODIFY id DOUBLE"} {
		f := newFixture(t, users)
		b := f.bind(t, f.definition("users", "user:{id}"))
		wantLoaded(t, b, "user:7", bob)
		f.Run(t, ddl)
		_, err := b.Load(t.Context(), []string{"user:7"})
		wantUnusable(t, err, "users", "changed")
	}
}

func TestLoadsPastTheLimitAreBusy(t *testing.T) {
	f := newFixture(t, users, func(c *config.MySQL) { c.LoadWait = 10 * time.Millisecond })
	b := f.bind(t, f.definition("users", "user:{id}"))
	locker := f.Session(t)
	locker.Run(t, "LOCK TABLES users WRITE")
	var first errgroup.Group
	first.Go(func() error {
		_, err := b.Load(t.Context(), []string{"user:7"})
		return err
	})
	f.waitForLock(t, "SELECT%users%")
	if _, err := b.Load(t.Context(), []string{"user:8"}); !errors.Is(err, ErrBusy) {
		t.Errorf("got %v", err)
	}
	locker.Run(t, "UNLOCK TABLES")
	testserver.Must(t, first.Wait())
	wantLoaded(t, b, "user:7", bob)
	if got := f.source.Stats(); got != (Stats{Queries: 2, Rows: 2, Busy: 1}) {
		t.Errorf("got %+v", got)
	}
}

func TestLimitKeepsThePaceAndItsSlots(t *testing.T) {
	l := newLimit(config.MySQL{MaxLoads: 1, MaxLoadsPerSecond: 1, LoadWait: time.Minute})
	l.pace.SetLimit(1.0 / 3600)
	testserver.Must(t, l.acquire(t.Context()))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := l.acquire(cancelled); !errors.Is(err, context.Canceled) {
		t.Errorf("without a slot: %v", err)
	}
	l.release()
	if err := l.acquire(t.Context()); !errors.Is(err, ErrBusy) || len(l.slots) != 0 {
		t.Errorf("past the pace: %v, with %d slots taken", err, len(l.slots))
	}
}

func TestConcurrentLoads(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t SELECT n FROM "+upTo900, func(c *config.MySQL) { c.MaxLoads = 4 })
	b := f.bind(t, f.definition("t", "k:{id}"))
	var group errgroup.Group
	group.SetLimit(16)
	for n := 1; n <= 200; n++ {
		group.Go(func() error {
			values, err := b.Load(t.Context(), []string{fmt.Sprint("k:", n)})
			if err == nil && string(values[0].JSON) != fmt.Sprintf(`{"id":%d}`, n) {
				err = fmt.Errorf("key %d holds %s", n, values[0].JSON)
			}
			return err
		})
	}
	testserver.Must(t, group.Wait())
}

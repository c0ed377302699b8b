package source

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/schema"
)

func TestBindNamesTheCauseAndTheFix(t *testing.T) {
	f := newFixture(t, users+`; CREATE VIEW people AS SELECT * FROM users;
		CREATE TABLE pairs (a DECIMAL(4,2), b INT, PRIMARY KEY (a, b));
		CREATE TABLE s_1 (id INT PRIMARY KEY, v INT); CREATE TABLE s_2 (id INT PRIMARY KEY, v TEXT);
		CREATE TABLE r_1 LIKE s_1; CREATE TABLE r_2 (id INT, v INT)`)
	for _, c := range []struct {
		table, key       string
		columns, exclude []string
		want             []string
	}{
		{"user", "k:{id}", nil, nil, []string{".user does not exist", `nearest name is "users"`}},
		{"people", "k:{id}", nil, nil, []string{".people is a view"}},
		{"users", "k:{di}", nil, nil, []string{`key names "di"`, `nearest name is "id"`}},
		{"users", "k:{id}", []string{"nane"}, nil, []string{`columns names "nane"`, `nearest name is "name"`}},
		{"users", "k:{id}", nil, []string{"notes"}, []string{`exclude names "notes"`, `nearest name is "note"`}},
		{"users", "k:{id}", []string{"id"}, []string{"id"}, []string{"no column", "left to cache"}},
		{"users", "users", nil, nil, []string{"no column", "format: opaque"}},
		{"pairs", "k:{a}", nil, nil, []string{"not unique", "ADD UNIQUE (`a`)"}},
		{"pairs", "k:{a}.{b}", nil, nil, []string{"two rows could share a key"}},
		{"s_*", "k:{id}", nil, nil, []string{"s_1 has `v` int", "s_2 has `v` text"}},
		{"r_*", "k:{id}", nil, nil, []string{"not unique in " + f.Name + ".r_2"}},
	} {
		def := f.definition(c.table, c.key)
		def.Columns, def.Exclude = c.columns, c.exclude
		_, err := f.source.Bind(t.Context(), def)
		wantUnusable(t, err, c.want...)
	}

	agreed := f.definition("s_*", "k:{id}")
	agreed.Exclude = []string{"v"}
	f.bind(t, agreed)

	opaque := f.definition("pairs", "k:{a|md5}")
	opaque.Format = config.Opaque
	_, err := f.bind(t, opaque).Load(t.Context(), []string{"k:1"})
	wantPhrases(t, err, "opaque")
}

func TestBindNamesAMissingGrant(t *testing.T) {
	f := newFixture(t, users)
	account, dsn := newUser(t, f.Database)
	f.Run(t, "GRANT SELECT (id) ON users TO "+account) // information_schema would now show a table of one column
	for _, table := range []string{"users", "hidden_*"} {
		_, err := open(t, dsn).Bind(t.Context(), f.definition(table, "k:{id}"))
		wantUnusable(t, err, "GRANT SELECT ON `"+f.Name+"`.* TO "+account+";")
	}
}

func TestALaterGrantIsSeen(t *testing.T) {
	f := newFixture(t, users)
	account, dsn := newUser(t, f.Database)
	f.source = open(t, dsn)
	def := f.definition("users", "k:{id}")
	testserver.Must(t, f.source.Query(t.Context(), "DO 0", nil, nil))
	_, err := f.source.Bind(t.Context(), def)
	wantUnusable(t, err, "may not read")
	old, err := f.source.fresh.Conn(t.Context())
	testserver.Must(t, err)
	testserver.Must(t, old.Close())

	f.Run(t, "GRANT SELECT ON *.* TO "+account)
	b := f.bind(t, def)
	_, err = b.Load(t.Context(), []string{"k:7"})
	wantUnusable(t, err, "grants")
	wantLoaded(t, b, "k:7", bob)
	conn, err := f.source.fresh.Conn(t.Context())
	testserver.Must(t, err)
	defer conn.Close()
	_, err = conn.ExecContext(t.Context(), "SELECT 1 FROM "+b.Tables[0].Name.SQL())
	testserver.Must(t, err)
}

func TestBindIsWorthRetryingIfAShardIsDroppedMeanwhile(t *testing.T) {
	f := newFixture(t, "CREATE TABLE s_1 (id INT PRIMARY KEY); CREATE TABLE s_2 LIKE s_1")
	locker := f.Session(t)
	locker.Run(t, "LOCK TABLES s_1 WRITE")
	var group errgroup.Group
	group.Go(func() error {
		_, err := f.source.Bind(t.Context(), f.definition("s_*", "k:{id}"))
		return err
	})
	f.waitForLock(t, "SELECT%")
	f.Run(t, "DROP TABLE s_2")
	locker.Run(t, "UNLOCK TABLES")
	wantPhrases(t, group.Wait(), "changed while")
}

func TestShards(t *testing.T) {
	f := newFixture(t, "CREATE TABLE orders11 (other INT); CREATE VIEW orders_view AS SELECT 1 AS one")
	def := f.definition("orders_*", "order:{id}")
	if b := f.bind(t, def); len(b.Tables) != 0 || b.Keys.Owns("order:1") {
		t.Errorf("before any shard: %+v", b)
	} else {
		wantLoaded(t, b, "order:1", "")
	}

	const shards = 20
	var want []string
	for n := range shards {
		f.Run(t, fmt.Sprintf("CREATE TABLE orders_%d (id INT PRIMARY KEY); INSERT INTO orders_%[1]d VALUES (%[1]d)", n))
		want = append(want, fmt.Sprint("order:", n), fmt.Sprintf(`{"id":%d}`, n))
	}
	f.Server.CreateDatabase(t, f.Name+"_east").Run(t, "CREATE TABLE orders_0 (id INT PRIMARY KEY); INSERT INTO orders_0 VALUES (-1)")
	wantLoaded(t, f.bind(t, def), append(want, "order:-1", "")...)
	if queries := f.source.Stats().Queries; queries != 1 {
		t.Errorf("%d queries", queries)
	}
	def.Table.DB += "*"
	wantLoaded(t, f.bind(t, def), append(want, "order:-1", `{"id":-1}`)...)
}

func TestDescribe(t *testing.T) {
	const name = "it's `odd`?"
	f := newFixture(t, "CREATE TABLE "+schema.Quote(name)+` (
		b MEDIUMINT UNSIGNED NOT NULL AUTO_INCREMENT, a DECIMAL(7,2) NOT NULL DEFAULT 0,
		e ENUM('it''s', 'a\\b', 'x,\n) unsigned', '') CHARSET latin1, ts DATETIME(3) DEFAULT CURRENT_TIMESTAMP(3),
		g BIGINT AS (a + 1), h VARBINARY(9) INVISIBLE, KEY (b), PRIMARY KEY (a, b), UNIQUE z (h(2)));
		CREATE TABLE `+schema.Quote("IT'S `ODD`?")+` (other INT)`)
	if !f.Server.MariaDB {
		f.Run(t, "ALTER TABLE "+schema.Quote(name)+" ADD UNIQUE (ts, (a * 2))")
	}
	table, err := f.source.Describe(t.Context(), schema.TableName{DB: f.Name, Name: name})
	testserver.Must(t, err)
	want := &schema.Table{
		Name: schema.TableName{DB: f.Name, Name: name}, Primary: []int{1, 0}, Unique: [][]int{{1, 0}, {5}},
		Columns: []schema.Column{
			{Name: "b", Type: schema.Integer, DataType: "mediumint", Unsigned: true, AutoIncrement: true},
			{Name: "a", Type: schema.Decimal, DataType: "decimal", Precision: 7, Scale: 2, HasDefault: true},
			{Name: "e", Type: schema.Text, DataType: "enum", Nullable: true, Length: 13, Charset: "latin1", Collation: "latin1_swedish_ci",
				Labels: []string{"it's", `a\b`, "x,\n) unsigned", ""}},
			{Name: "ts", Type: schema.DateTime, DataType: "datetime", Nullable: true, Scale: 3, HasDefault: true},
			{Name: "g", Type: schema.Integer, DataType: "bigint", Nullable: true, Generated: true},
			{Name: "h", Type: schema.Binary, DataType: "varbinary", Nullable: true, Length: 9, Invisible: true},
		},
	}
	table.Columns[0].Precision, table.Columns[4].Precision = 0, 0 // of integers, it varies with the server
	if !reflect.DeepEqual(table, want) {
		t.Errorf("got  %+v\nwant %+v", table, want)
	}
}

func TestHiddenColumns(t *testing.T) {
	f := newFixture(t, "DO 0")
	if !f.Server.MariaDB {
		f.Run(t, "SET GLOBAL show_gipk_in_create_table_and_information_schema = OFF")
		defer f.Run(t, "SET GLOBAL show_gipk_in_create_table_and_information_schema = DEFAULT")
		f.Session(t).Run(t, "SET sql_generate_invisible_primary_key = ON; CREATE TABLE t (v INT); INSERT INTO t VALUES (5)")
		wantLoaded(t, f.bind(t, f.definition("t", "k:{my_row_id}")), "k:1", `{"my_row_id":1,"v":5}`)
		return
	}
	f.Run(t, `CREATE TABLE implicit (id INT PRIMARY KEY, v INT) WITH SYSTEM VERSIONING;
		CREATE TABLE declared (id INT PRIMARY KEY, v INT, s TIMESTAMP(6) GENERATED ALWAYS AS ROW START,
			e TIMESTAMP(6) GENERATED ALWAYS AS ROW END, PERIOD FOR SYSTEM_TIME (s, e)) WITH SYSTEM VERSIONING`)
	for table, rowEnd := range map[string]string{"implicit": "row_end", "declared": "e"} {
		f.Run(t, "INSERT INTO "+table+" (id, v) VALUES (1, 1); UPDATE "+table+" SET v = 2")
		def := f.definition(table, "k:{id}")
		def.Columns = []string{"v"}
		b := f.bind(t, def)
		wantLoaded(t, b, "k:1", `{"v":2}`)
		if got := b.Tables[0]; got.RowEnd != rowEnd || got.Index("row_end") >= 0 || !slices.Equal(got.Primary, []int{0}) {
			t.Errorf("got %+v", got)
		}
	}
}

// An open transaction holds the ALTER back at its lock, as a slow commit would hold it after its event was sent.
func TestDescribeWaitsForDDL(t *testing.T) {
	f := newFixture(t, users)
	reader := f.Session(t)
	reader.Run(t, "BEGIN; SELECT * FROM users")
	var group errgroup.Group
	group.Go(func() error {
		_, err := f.Exec("RENAME TABLE users TO old")
		return err
	})
	f.waitForLock(t, "RENAME%")
	var described error
	group.Go(func() error {
		_, described = f.source.Describe(t.Context(), schema.TableName{DB: f.Name, Name: "users"})
		return nil
	})
	f.waitForLock(t, "SELECT%")
	reader.Run(t, "COMMIT")
	testserver.Must(t, group.Wait())
	wantUnusable(t, described, "does not exist")
}

package rows

import (
	"context"
	"database/sql"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/go-sql-driver/mysql"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/schema"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// The server is not in UTC, so that a TIMESTAMP rendered in its zone shows.
var server = testserver.Shared(func(t testserver.T) *testserver.MySQL {
	return testserver.StartMySQL(t, "--default-time-zone=+05:30")
})

// fixture is a database with a table named t, and a reader of the server's binlog file.
type fixture struct {
	*testserver.Database // one session, with a lax sql_mode
	t                    testing.TB
	source               *source.Source
	before, after        func(string) bool
}

func everything(string) bool { return true }

func only(columns ...string) func(string) bool {
	return func(column string) bool { return slices.Contains(columns, column) }
}

func newFixture(t testing.TB) *fixture {
	t.Helper()
	db := server(t).NewDatabase(t).Session(t)
	db.Run(t, "SET sql_mode = 'ALLOW_INVALID_DATES'")
	driver, err := mysql.ParseDSN(db.DSN)
	testserver.Must(t, err)
	src, err := source.Open(config.MySQL{Driver: driver, MaxLoads: 1, MaxLoadsPerSecond: 1})
	testserver.Must(t, err)
	t.Cleanup(func() { _ = src.Close() })
	return &fixture{Database: db, t: t, source: src, before: everything, after: everything}
}

func (f *fixture) run(statements string) {
	f.t.Helper()
	f.Run(f.t, statements)
}

func (f *fixture) describe() *schema.Table {
	f.t.Helper()
	table, err := f.source.Describe(context.Background(), schema.TableName{DB: f.Name, Name: "t"})
	testserver.Must(f.t, err)
	return table
}

// selected renders the whole table in the order of its column id.
func (f *fixture) selected() []schema.Row {
	f.t.Helper()
	table := f.describe()
	var primary []string
	for _, i := range table.Primary {
		primary = append(primary, table.Columns[i].Name)
	}
	selection := schema.NewSelection(table.Name, table.Columns, primary)
	return f.query("SELECT "+selection.SQL()+" FROM t ORDER BY id", func(*sql.Rows) *schema.Selection { return selection })
}

func (f *fixture) query(query string, selectionOf func(*sql.Rows) *schema.Selection) []schema.Row {
	f.t.Helper()
	statement, err := f.source.DB().Prepare(query)
	testserver.Must(f.t, err)
	defer statement.Close()
	result, err := statement.Query()
	testserver.Must(f.t, err)
	defer result.Close()
	selection := selectionOf(result)
	var arena schema.Arena
	var rows []schema.Row
	for result.Next() {
		row, err := selection.Scan(&arena, result)
		testserver.Must(f.t, err)
		rows = append(rows, row)
	}
	testserver.Must(f.t, result.Err())
	return rows
}

// event is a row event, with the table map that came before it.
type event struct {
	tableMap []byte
	kind     replication.EventType
	body     []byte
}

// events runs statements and returns the row events that they logged.
func (f *fixture) events(statements string) []event {
	f.t.Helper()
	start, err := f.source.Sample(context.Background())
	testserver.Must(f.t, err)
	f.run(statements)
	log, err := os.ReadFile(filepath.Join(f.Server.Dir, "data", start.Position.File))
	testserver.Must(f.t, err)
	var events []event
	var tableMap []byte
	for log = log[start.Position.Offset:]; len(log) > 0; {
		kind, size := replication.EventType(log[4]), binary.LittleEndian.Uint32(log[9:])
		body := log[replication.EventHeaderSize : size-replication.BinlogChecksumLength]
		if kind == replication.TABLE_MAP_EVENT {
			tableMap = body
		} else if _, ok := formatOf(kind); ok {
			events = append(events, event{tableMap, kind, body})
		}
		log = log[size:]
	}
	return events
}

func (f *fixture) table(tableMap []byte) *Table {
	f.t.Helper()
	var live *schema.Table
	if f.Server.MariaDB {
		live = f.describe()
	}
	table, err := NewTable(tableMap, f.Server.MariaDB, live, f.before, f.after)
	testserver.Must(f.t, err)
	return table
}

// changes runs statements on the table and decodes what they logged.
func (f *fixture) changes(statements string) []Pair {
	f.t.Helper()
	var arena schema.Arena
	var pairs []Pair
	var table *Table
	for _, e := range f.events(statements) {
		if table == nil {
			table = f.table(e.tableMap)
		}
		var err error
		pairs, err = table.Decode(&arena, e.kind, e.body, pairs)
		testserver.Must(f.t, err)
		clear(e.body) // rows must not point into it
	}
	return pairs
}

// want checks the changes that statements log, each written as "before -> after".
func (f *fixture) want(statements string, want ...string) {
	f.t.Helper()
	var got []string
	for _, pair := range f.changes(statements) {
		text := string(pair.Before.JSON) + " -> " + string(pair.After.JSON)
		if pair.Partial {
			text += " partial"
		}
		got = append(got, text)
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("%s\n got %#q\nwant %#q", statements, got, want)
	}
}

// wantSame checks that the binlog gave a row exactly as a SELECT did.
func wantSame(t testing.TB, logged, selected schema.Row) {
	t.Helper()
	if !slices.Equal(logged.Shape.Fields, selected.Shape.Fields) {
		t.Fatalf("fields from the binlog %v\nfrom a SELECT %v\n%.2000s", logged.Shape.Fields, selected.Shape.Fields, selected.JSON)
	}
	for i, field := range logged.Shape.Fields {
		if got, want := logged.Value(i), selected.Value(i); string(got) != string(want) {
			t.Errorf("%s: from the binlog %.600s\nfrom a SELECT %.600s", field.Name, got, want)
		}
	}
}

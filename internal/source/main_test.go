package source

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/schema"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// fixture is a database and a Source that reads it.
type fixture struct {
	*testserver.Database
	source *Source
}

func newFixture(t *testing.T, statements string, changes ...func(*config.MySQL)) fixture {
	t.Helper()
	db := testserver.SharedMySQL(t).NewDatabase(t)
	db.Run(t, statements)
	return fixture{db, open(t, db.DSN, changes...)}
}

func open(t *testing.T, dsn string, changes ...func(*config.MySQL)) *Source {
	t.Helper()
	driver, err := mysql.ParseDSN(dsn)
	testserver.Must(t, err)
	cfg := config.MySQL{Driver: driver, MaxLoads: 1, MaxLoadsPerSecond: 100_000, LoadWait: time.Minute}
	for _, change := range changes {
		change(&cfg)
	}
	source, err := Open(cfg)
	testserver.Must(t, err)
	t.Cleanup(func() { testserver.Must(t, source.Close()) })
	return source
}

const password = "s3cret-word"

// newUser makes an account with no grants, and returns it and a DSN without a database.
func newUser(t *testing.T, db *testserver.Database) (account, dsn string) {
	t.Helper()
	account = fmt.Sprintf("`%s`@`%%`", db.Name)
	db.Run(t, "CREATE USER "+account+" IDENTIFIED BY '"+password+"'")
	return account, fmt.Sprintf("%s:%s@tcp(%s)/", db.Name, password, db.Server.Addr)
}

func (f fixture) definition(table, key string) config.Definition {
	return config.Definition{Name: "test", Table: schema.TablePattern{DB: f.Name, Name: table}, Key: key, Format: config.JSON}
}

func (f fixture) bind(t *testing.T, def config.Definition) *Binding {
	t.Helper()
	binding, err := f.source.Bind(t.Context(), def)
	testserver.Must(t, err)
	return binding
}

// wantLoaded loads the keys in one call. want alternates keys and their JSON, "" for no such row.
func wantLoaded(t *testing.T, b *Binding, want ...string) {
	t.Helper()
	var keys []string
	for i := 0; i < len(want); i += 2 {
		keys = append(keys, want[i])
	}
	values, err := b.Load(t.Context(), keys)
	testserver.Must(t, err)
	for i, value := range values {
		if string(value.JSON) != want[2*i+1] || value.Exists() != (want[2*i+1] != "") {
			t.Errorf("%.80q holds %s, want %s", keys[i], value.JSON, want[2*i+1])
		}
	}
}

func wantUnusable(t *testing.T, err error, phrases ...string) {
	t.Helper()
	if !IsUnusable(err) {
		t.Fatalf("got %v, want an UnusableError with %q", err, phrases)
	}
	wantPhrases(t, err, phrases...)
}

func wantPhrases(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want %q in it", err, phrase)
		}
	}
}

// counter sums the session counters that match, on the fixture's one connection for loads.
func (f fixture) counter(t *testing.T, like string) (sum int) {
	t.Helper()
	rows, err := texts(t.Context(), f.source.loads, "SHOW SESSION STATUS LIKE '"+like+"'")
	testserver.Must(t, err)
	for _, row := range rows {
		var n int
		_, err := fmt.Sscan(row[1], &n)
		testserver.Must(t, err)
		sum += n
	}
	return sum
}

// waitForLock returns once a statement of the fixture's that is like this waits for a table.
func (f fixture) waitForLock(t *testing.T, like string) {
	t.Helper()
	testserver.Eventually(t, like+" to wait for a lock", func() error {
		var id int
		return f.QueryRow("SELECT ID FROM information_schema.PROCESSLIST WHERE DB = ? AND STATE LIKE '%metadata lock' AND INFO LIKE ?", f.Name, like).Scan(&id)
	})
}

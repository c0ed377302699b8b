package source

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/schema"
)

func TestNeitherTheDSNNorTheServersDefaultsChangeResults(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (id VARCHAR(3) PRIMARY KEY, at TIMESTAMP NULL, flag TINYINT(1), word CHAR(4), f FLOAT);
		INSERT INTO t VALUES ('', FROM_UNIXTIME(86400), 5, '😀', 1.2345678)`)
	f.source = open(t, f.DSN+"?parseTime=true&loc=Local&charset=latin1&tinyInt1IsBool=true&interpolateParams=true&readTimeout=1ns"+
		"&time_zone=%27%2B09:00%27&autocommit=0&character_set_results=latin1")
	f.Run(t, "SET GLOBAL time_zone = '-03:00', GLOBAL sql_mode = 'ANSI,PAD_CHAR_TO_FULL_LENGTH,NO_BACKSLASH_ESCAPES', GLOBAL autocommit = 0, GLOBAL sql_select_limit = 0")
	defer f.Run(t, "SET GLOBAL time_zone = DEFAULT, GLOBAL sql_mode = DEFAULT, GLOBAL autocommit = 1, GLOBAL sql_select_limit = DEFAULT")
	b := f.bind(t, f.definition("t", "k:{id}"))
	wantLoaded(t, b, "k:", `{"id":"","at":"1970-01-02T00:00:00Z","flag":5,"word":"😀","f":1.2345678}`)

	writer := f.Session(t)
	writer.Run(t, "BEGIN; DELETE FROM t")
	wantLoaded(t, b, "k:", `{"id":"","at":"1970-01-02T00:00:00Z","flag":5,"word":"😀","f":1.2345678}`)
	writer.Run(t, "COMMIT")
	wantLoaded(t, b, "k:", "")
}

func TestRefusedLoginsAreExplained(t *testing.T) {
	f := newFixture(t, users)
	_, dsn := newUser(t, f.Database)
	for dsn, want := range map[string]string{
		strings.Replace(dsn, password, password+"x", 1): "wrong password for user",
		dsn + f.Name: "has no grant on it",
	} {
		_, err := open(t, dsn).Bind(t.Context(), f.definition("users", "k:{id}"))
		wantPhrases(t, err, want)
		if IsUnusable(err) || strings.Contains(err.Error(), password) {
			t.Errorf("got %#v", err)
		}
	}
}

func viaProxy(t *testing.T, f *fixture) *testserver.Proxy {
	proxy := testserver.StartProxy(t, f.Server.Addr)
	f.source = open(t, f.DSN, func(c *config.MySQL) { c.Driver.Addr = proxy.Addr })
	return proxy
}

func TestASilentServerHoldsNoCallPastItsContext(t *testing.T) {
	f := newFixture(t, users)
	proxy := viaProxy(t, &f)
	b := f.bind(t, f.definition("users", "user:{id}"))
	calls := map[string]func(context.Context) error{
		"Load":    func(ctx context.Context) error { _, err := b.Load(ctx, []string{"user:7"}); return err },
		"Sample":  func(ctx context.Context) error { _, err := f.source.Sample(ctx); return err },
		"Inspect": func(ctx context.Context) error { _, err := f.source.Inspect(ctx, nil); return err },
		"Describe": func(ctx context.Context) error {
			_, err := f.source.Describe(ctx, schema.TableName{DB: f.Name, Name: "users"})
			return err
		},
	}
	for name, call := range calls {
		testserver.Must(t, call(t.Context()))
		proxy.Silence()
		for _, connection := range []string{"open", "new"} {
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
			if err := call(ctx); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%s on a connection that is %s: %v", name, connection, err)
			}
			cancel()
		}
		proxy.Release()
		testserver.Must(t, call(t.Context()))
	}
}

func TestLoadsFollowTheDSNToAnotherServer(t *testing.T) {
	f := newFixture(t, users)
	promoted := otherMySQL(t).CreateDatabase(t, f.Name)
	promoted.Run(t, users+"; DELETE FROM users")
	proxy := viaProxy(t, &f)
	b := f.bind(t, f.definition("users", "user:{id}"))
	wantLoaded(t, b, "user:7", bob)
	old, err := f.source.Server(t.Context())
	testserver.Must(t, err)

	proxy.Retarget(promoted.Server.Addr) // the old server goes on answering its connections
	testserver.Eventually(t, "the other server to be noticed", func() error {
		sample, err := f.source.Sample(t.Context())
		if err == nil && sample.Server.ID == old.ID {
			err = errors.New("still the old one")
		}
		return err
	})
	wantLoaded(t, b, "user:7", "")
}

func TestSampleAndLogs(t *testing.T) {
	f := newFixture(t, users)
	before, err := f.source.Sample(t.Context())
	testserver.Must(t, err)
	f.Run(t, "FLUSH BINARY LOGS; DELETE FROM users")
	committed := f.Text(t, "SELECT UTC_TIMESTAMP(6)")
	after, err := f.source.Sample(t.Context())
	testserver.Must(t, err)
	logs, err := f.source.Logs(t.Context())
	testserver.Must(t, err)

	if after.Position.Compare(before.Position) <= 0 || after.GTID == before.GTID || after.Time.Format("2006-01-02 15:04:05.000000") < committed {
		t.Errorf("%+v, then at %s %+v", before, committed, after)
	}
	if last := logs[len(logs)-1]; last.Name != after.Position.File || last.Size < after.Position.Offset {
		t.Errorf("%v at %v", logs, after.Position)
	}
	if s := after.Server; s.MariaDB != f.Server.MariaDB || s.GTIDs == s.MariaDB || s.FoldCase || !strings.HasPrefix(s.Version, f.Server.Version) {
		t.Errorf("got %+v", s)
	}
}

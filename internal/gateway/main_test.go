package gateway

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/health"
	"github.com/cachesync/cachesync/internal/reader"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/internal/write"
)

func TestMain(m *testing.M) { testserver.Main(m) }

const (
	users    = 1000
	pages    = 8
	pageSize = 300_000
)

var sharedRedis = testserver.Shared(func(t testserver.T) *testserver.Redis { return testserver.StartRedis(t) })

// sharedDB is never changed.
var sharedDB = testserver.Shared(func(t testserver.T) *testserver.Database {
	db := testserver.SharedMySQL(t).NewDatabase(t)
	rows := make([]string, users)
	for i := range rows {
		rows[i] = fmt.Sprintf("(%d, 'u%[1]d', NULL)", i+1)
	}
	db.Run(t, `CREATE TABLE users (id INT PRIMARY KEY, name TEXT, note TEXT); INSERT INTO users VALUES `+strings.Join(rows, ","))
	db.Run(t, `CREATE TABLE pages (id INT PRIMARY KEY, body MEDIUMTEXT)`)
	db.Run(t, `INSERT INTO pages SELECT id, REPEAT('x', ?) FROM users WHERE id <= ?`, pageSize, pages)
	return db
})

func userJSON(id int) string { return fmt.Sprintf(`{"id":%d,"name":"u%[1]d","note":null}`, id) }

// fixture is a gateway in this process. No stream feeds its caches.
type fixture struct {
	*Gateway
	t      *testing.T
	addr   string
	source *source.Source
	stop   func() // returns when Serve has
}

// start lets each adjust the configuration and the limits first.
func start(t *testing.T, adjust ...func(*config.Config, *limits)) *fixture {
	t.Helper()
	cfg, err := config.Parse(fmt.Appendf(nil, `
name: t%s
mysql: {dsn: %q, load_wait: 1m}
redis: {url: %q}
caches:
  user: {table: users, key: "user:{id}"}
  card: {table: users, key: "card:{id}", format: hash}
  html: {table: users, key: "html:{id}", format: opaque}
  page: {table: pages, key: "page:{id}"}
`, strings.ToLower(rand.Text()[:8]), sharedDB(t).DSN, sharedRedis(t).URL), config.UseAll)
	testserver.Must(t, err)
	limits := defaultLimits()
	for _, adjust := range adjust {
		adjust(cfg, &limits)
	}
	d, err := deployment.Open(cfg)
	testserver.Must(t, err)
	reads := reader.Open(cfg, d.Source, d.Sink)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testserver.Must(t, err)

	f := &fixture{Gateway: New(Options{Config: cfg, Reader: reads, Writes: write.NewRouter(cfg, d.Source, d.Sink)}), t: t, source: d.Source, addr: listener.Addr().String()}
	f.limits = limits
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { f.Serve(ctx, listener, health.NewMonitor(slog.Default()).Job("gateway")) })
	f.stop = func() {
		cancel()
		serving.Wait()
	}
	t.Cleanup(func() {
		f.stop()
		reads.Close()
		d.Close()
		if stats := f.Stats(); stats.HeldBytes != 0 || stats.Connections != 0 {
			t.Errorf("after stopping: %+v", stats)
		}
	})
	return f
}

func (f *fixture) await(what string, holds func(Stats) bool) {
	f.t.Helper()
	testserver.Eventually(f.t, what, func() error {
		if stats := f.Stats(); !holds(stats) {
			return fmt.Errorf("%+v", stats)
		}
		return nil
	})
}

// wire is a client that sees every byte.
type wire struct {
	net.Conn
	t       *testing.T
	replies *bufio.Reader
}

func (f *fixture) dial() *wire {
	f.t.Helper()
	conn, err := net.Dial("tcp", f.addr)
	testserver.Must(f.t, err)
	f.t.Cleanup(func() { _ = conn.Close() })
	testserver.Must(f.t, conn.SetDeadline(time.Now().Add(testserver.Patience)))
	return &wire{Conn: conn, t: f.t, replies: bufio.NewReader(conn)}
}

func (w *wire) send(text string) *wire {
	w.t.Helper()
	_, err := io.WriteString(w, text)
	testserver.Must(w.t, err)
	return w
}

// want reads a line for each of lines, in which "…" stands for any text.
func (w *wire) want(lines ...string) *wire {
	w.t.Helper()
	for _, want := range lines {
		got, err := w.replies.ReadString('\n')
		before, after, open := strings.Cut(want, "…")
		if got != want+"\r\n" && (!open || !strings.HasPrefix(got, before) || !strings.Contains(got, after)) {
			w.t.Fatalf("got %.200q and %v, want %.200q", got, err, want)
		}
	}
	return w
}

// ask sends an inline request.
func (w *wire) ask(request string, lines ...string) *wire {
	w.t.Helper()
	return w.send(request + "\r\n").want(lines...)
}

func (w *wire) wantClosed() {
	w.t.Helper()
	if rest, err := io.ReadAll(w.replies); len(rest) > 0 || err != nil {
		w.t.Fatalf("got %.200q and %v, want the end", rest, err)
	}
}

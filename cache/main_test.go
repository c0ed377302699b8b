package cache

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

const usersTable = `CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(40));
	INSERT INTO users VALUES (1, 'Ada'), (2, 'Bob'), (3, 'Cy')`

type user struct {
	ID   int
	Name string
}

// start runs a daemon. Its cache of users has the given settings. Readers wait long
// for one another, so that a slow machine makes none of them busy.
func start(t *testing.T, settings string, setup harness.Setup) *harness.Env {
	t.Helper()
	t.Parallel()
	setup.Schema = usersTable + ";" + setup.Schema
	setup.Caches = `user: {table: users, key: "user:{id}", ` + settings + "}\n" + setup.Caches
	if setup.Config == "" {
		setup.Config = "mysql: {load_wait: 60s}"
	}
	e := harness.New(t, setup)
	e.Start()
	e.Wait()
	return e
}

// app is a program that reads users. Two of them share nothing but the servers.
type app struct {
	*Client
	t     *testing.T
	users *Cache[user]
}

func open(t *testing.T, node *harness.Node) *app {
	t.Helper()
	client, err := Open(t.Context(), node.ConfigFile())
	testserver.Must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	a := &app{Client: client, t: t}
	a.users = typed[user](a, "user")
	return a
}

func typed[T any](a *app, name string) *Cache[T] {
	a.t.Helper()
	c, err := For[T](a.Client, name)
	testserver.Must(a.t, err)
	return c
}

func (a *app) wait() {
	a.t.Helper()
	ctx, cancel := context.WithTimeout(a.t.Context(), testserver.Patience)
	defer cancel()
	testserver.Must(a.t, a.Wait(ctx))
}

// has checks a user's name, which is empty if there is no such user.
func (a *app) has(id int, name string) error {
	u, err := a.users.Get(a.t.Context(), id)
	if name == "" && errors.Is(err, ErrNotFound) {
		return nil
	} else if err == nil && u != (user{id, name}) {
		return fmt.Errorf("user %d is %v, want %q", id, u, name)
	}
	return err
}

func (a *app) want(id int, name string) {
	a.t.Helper()
	testserver.Must(a.t, a.has(id, name))
}

// wantLocal reads a user until the local tier answers. Every answer must be right.
func (a *app) wantLocal(id int, name string) {
	a.t.Helper()
	before := a.users.Stats().LocalHits
	a.until("a local hit", func() bool {
		a.want(id, name)
		return a.users.Stats().LocalHits > before
	})
}

func (a *app) until(what string, holds func() bool) {
	a.t.Helper()
	testserver.Eventually(a.t, what, func() error {
		if !holds() {
			return errors.New("not yet")
		}
		return nil
	})
}

func (a *app) queries() uint64 { return a.source.Stats().Queries }

// crowd has many goroutines read one user, and returns once all have missed.
func (a *app) crowd(group *errgroup.Group, readers, id int, name string) {
	a.t.Helper()
	before := a.users.Stats().Misses
	for range readers {
		group.Go(func() error { return a.has(id, name) })
	}
	a.until("every reader to miss", func() bool { return a.users.Stats().Misses >= before+uint64(readers) })
}

// lockUsers makes every load of a user wait. The apps first load one, so that they know the table.
func lockUsers(t *testing.T, e *harness.Env, apps ...*app) (unlock func()) {
	for _, a := range apps {
		a.want(-rand.IntN(1<<30), "")
		_, err := a.users.raw.Binding(t.Context())
		testserver.Must(t, err)
	}
	session := e.DB.Session(t)
	session.Run(t, "LOCK TABLES users WRITE")
	return func() { session.Run(t, "UNLOCK TABLES") }
}

// blockedLoad waits for a load to meet lockUsers, and returns its connection's id.
func blockedLoad(e *harness.Env) (id int) {
	e.Eventually("a load to block", func() error {
		return e.DB.QueryRow("SELECT id FROM information_schema.processlist WHERE db = DATABASE() AND state LIKE 'Waiting for table%'").Scan(&id)
	})
	return id
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got the error %v, want %v", got, want)
	}
}

package cache

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/reader"
	"github.com/cachesync/cachesync/internal/testserver"
)

const pageCache = `page: {table: users, key: "page:{id}", format: opaque, delete_again_after: off, refresh_after: 1h}`

// greeter is an application's loader, which counts its calls.
type greeter struct {
	e     *harness.Env
	calls atomic.Int64
	after func() // is called once the row is read
}

func (g *greeter) greet(ctx context.Context) (page string, err error) {
	g.calls.Add(1)
	err = g.e.DB.QueryRowContext(ctx, "SELECT CONCAT('Hello ', name) FROM users WHERE id = 1").Scan(&page)
	if g.after != nil {
		g.after()
	}
	return page, err
}

func (g *greeter) want(a *app, want string) {
	a.t.Helper()
	page, err := typed[string](a, "page").Fetch(a.t.Context(), g.greet, 1)
	testserver.Must(a.t, err)
	equal(a.t, page, want)
}

func TestFetchOnAnOpaqueCache(t *testing.T) {
	e := start(t, "", harness.Setup{Caches: pageCache})
	a, g := open(t, e.Node), &greeter{e: e}
	_, err := typed[string](a, "page").Get(t.Context(), 1)
	wantError(t, err, reader.ErrOpaque)

	g.after = func() { // a write overtakes the fill
		e.SQL("UPDATE users SET name = 'Eve' WHERE id = 1")
		e.Wait()
	}
	g.want(a, "Hello Ada")
	g.after = nil
	g.want(a, "Hello Eve")
	g.want(a, "Hello Eve")
	equal(t, g.calls.Load(), 2)
	equal(t, e.Value("page:1"), "Hello Eve")

	e.DB.Session(t).Run(t, "SET sql_log_bin = 0; UPDATE users SET name = 'Fay' WHERE id = 1")
	testserver.Must(t, e.Redis.Expire(t.Context(), "page:1", time.Hour).Err())
	g.want(a, "Hello Eve")
	a.until("the refresh", func() bool { return e.Value("page:1") == "Hello Fay" })
}

func TestFetchOutlastsItsFirstCaller(t *testing.T) {
	e := start(t, "", harness.Setup{Caches: pageCache})
	apps, failure := []*app{open(t, e.Node), open(t, e.Node)}, errors.New("the loader failed")
	pages := typed[string](apps[0], "page")
	for _, fail := range []func() error{func() error { return failure }, func() error { panic(failure) }} {
		testserver.Must(t, pages.raw.Evict(t.Context(), "page:1"))
		var group errgroup.Group
		g := &greeter{e: e}
		func() {
			defer func() { _ = recover() }()
			_, err := pages.Fetch(t.Context(), func(context.Context) (string, error) {
				for _, a := range apps {
					others := typed[string](a, "page")
					before := others.Stats().Misses
					for range 100 {
						group.Go(func() error {
							_, err := others.Fetch(t.Context(), g.greet, 1)
							return err
						})
					}
					a.until("the others to miss", func() bool { return others.Stats().Misses == before+100 })
				}
				return "", fail()
			}, 1)
			wantError(t, err, failure)
		}()
		testserver.Must(t, group.Wait())
		equal(t, g.calls.Load(), 1)
	}
}

func TestFetchLeavesARowsKeyToTheRow(t *testing.T) {
	e := start(t, "format: hash, local: true", harness.Setup{Config: "mysql: {load_wait: 60s, max_loads: 1}"})
	a, calls := open(t, e.Node), 0
	fetch := func(id int) (user, error) {
		return a.users.Fetch(t.Context(), func(ctx context.Context) (user, error) {
			if calls++; id == 2 {
				return user{}, ErrNotFound
			}
			friend, err := a.users.Get(ctx, 3) // needs the only turn, which this loader has
			return user{id, "friend of " + friend.Name}, err
		}, id)
	}
	a.until("local hits", func() bool {
		u, err := fetch(1)
		testserver.Must(t, err)
		equal(t, u, user{1, "friend of Cy"})
		_, err = fetch(2)
		wantError(t, err, ErrNotFound)
		return a.users.Stats().LocalHits > 2
	})
	equal(t, calls, 2)
	equal(t, e.Keys("user:*"), []string{"user:3"})

	e.SQL("UPDATE users SET name = 'Eve' WHERE id = 1")
	a.wait()
	_, err := fetch(1)
	testserver.Must(t, err)
	equal(t, calls, 3)
	a.want(1, "Eve")
	a.want(2, "Bob")
	e.WantPresent()
}

// No change names the key, and the sweep finds no value at it. Only voiding the lease stops the fill.
func TestAResyncOvertakesAFill(t *testing.T) {
	e := start(t, "", harness.Setup{Caches: pageCache})
	a, g := open(t, e.Node), &greeter{e: e}
	g.after = func() {
		e.SQL("CREATE TABLE fresh LIKE users; INSERT INTO fresh VALUES (1, 'Eve'); RENAME TABLE users TO former, fresh TO users")
		e.Wait()
	}
	g.want(a, "Hello Ada")
	g.after = nil
	g.want(a, "Hello Eve")
}

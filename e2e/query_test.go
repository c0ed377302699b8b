package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/cache"
	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

const (
	querySchema = `
		CREATE TABLE shelves (id INT PRIMARY KEY, shop INT, KEY (shop));
		CREATE TABLE books (id INT PRIMARY KEY, shelf INT, title VARCHAR(20), secret TEXT);
		CREATE TABLE loans (id INT PRIMARY KEY, book INT, days DECIMAL(4,1));
		INSERT INTO shelves VALUES (1, 1), (2, 2), (3, 3);
		INSERT INTO books VALUES (1, 1, 'Emma', ''), (2, 1, 'Dune', ''), (3, 2, 'Ulysses', '');
		INSERT INTO loans VALUES (1, 1, 2.5), (2, 2, 1), (3, 3, 7)`
	queryJoin      = " FROM shelves s JOIN books b ON b.shelf = s.id JOIN loans l ON l.book = b.id WHERE s.shop = "
	queryDependsOn = `depends_on: {shelves: {shop: shop}, books: "SELECT shop FROM shelves WHERE id = :shelf", ` +
		`loans: "SELECT shop FROM shelves s JOIN books b ON b.shelf = s.id WHERE b.id = :book"}`
	queryShops = 8
)

// queryCaches has a cache of the join in each format, and an opaque one.
var queryCaches = func() string {
	caches := `page: {key: "page:{shop}", format: opaque, delete_again_after: off, ` + queryDependsOn + "}\n"
	for format, settings := range map[string]string{
		"json": `query: "SELECT l.id, title, days` + queryJoin + `:shop ORDER BY l.id"`,
		"list": `query: "SELECT title` + queryJoin + `:shop ORDER BY l.id", mode: rewrite`,
		"set":  `query: "SELECT b.id` + queryJoin + `:shop", local: true`,
		"zset": `query: "SELECT l.id, days` + queryJoin + `:shop"`,
	} {
		caches += fmt.Sprintf("%s: {key: \"%[1]s:{shop}\", format: %[1]s, ttl: never, %s, %s}\n", format, settings, queryDependsOn)
	}
	return caches
}()

var querySetup = harness.Setup{Schema: querySchema, Caches: queryCaches, Config: "{gateway: {password: " + gatewayPassword + "}, mysql: {load_wait: 1m}}", Gateway: true}

// queryRead reads a shop in each format, as text.
func queryRead(t *testing.T, client redis.UniversalClient, shop int) ([]string, error) {
	ctx, key := t.Context(), fmt.Sprint(":", shop)
	pipe := client.Pipeline()
	array, list, set, zset := pipe.Get(ctx, "json"+key), pipe.LRange(ctx, "list"+key, 0, -1), pipe.SMembers(ctx, "set"+key), pipe.ZRangeWithScores(ctx, "zset"+key, 0, -1)
	_, err := pipe.Exec(ctx)
	slices.Sort(set.Val())
	return []string{array.Val(), fmt.Sprint(list.Val()), fmt.Sprint(set.Val()), fmt.Sprint(zset.Val())}, err
}

// queryExpected is what queryRead should give, worked out by MySQL.
func queryExpected(t *testing.T, e *harness.Env, shop int) (texts []string) {
	for _, list := range []string{
		`CONCAT('{"id":', l.id, ',"title":"', title, '","days":"', days, '"}') ORDER BY l.id`,
		`title ORDER BY l.id SEPARATOR ' '`,
		`DISTINCT CONCAT(b.id) ORDER BY CONCAT(b.id) SEPARATOR ' '`,
		`CONCAT('{', days + 0e0, ' ', l.id, '}') ORDER BY days, CONCAT(l.id) SEPARATOR ' '`,
	} {
		texts = append(texts, e.DB.Text(t, fmt.Sprint("SELECT CONCAT('[', COALESCE(GROUP_CONCAT(", list, "), ''), ']')", queryJoin, shop)))
	}
	return texts
}

func queryWantRight(t *testing.T, e *harness.Env, client redis.UniversalClient) {
	t.Helper()
	for shop := range queryShops {
		if got, err := queryRead(t, client, shop); err != nil || !slices.Equal(got, queryExpected(t, e, shop)) {
			t.Fatalf("shop %d is %q (%v), want %q", shop, got, err, queryExpected(t, e, shop))
		}
	}
}

func TestRandomWritesToAJoinLeaveNoStaleKey(t *testing.T) {
	harness.BothRoutes(t, querySetup, writeToAJoinAtRandom)
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		setup := querySetup
		setup.Masters = 3
		writeToAJoinAtRandom(t, harness.New(t, setup))
	})
}

func writeToAJoinAtRandom(t *testing.T, e *harness.Env) {
	e.Start()
	e.Wait()
	client := gatewayClient(t, e.Node, 3)
	write := func(r *rand.Rand) error {
		shop, shelf, book, loan := r.IntN(queryShops), r.IntN(8), r.IntN(12), r.IntN(20)
		_, err := e.DB.Exec([]string{
			fmt.Sprintf("REPLACE INTO shelves VALUES (%d, %d)", shelf, shop),
			fmt.Sprintf("REPLACE INTO books VALUES (%d, %d, 't%d', '')", book, shelf, r.IntN(100)),
			fmt.Sprintf("REPLACE INTO loans VALUES (%d, %d, %d.5)", loan, book, r.IntN(9)),
			fmt.Sprintf("UPDATE loans SET days = days + 1 WHERE book = %d", book),
			fmt.Sprintf("UPDATE IGNORE books SET id = %d WHERE id = %d", r.IntN(12), book),
			fmt.Sprintf("UPDATE books b JOIN loans l ON l.book = b.id SET shelf = %d, book = %d WHERE l.id = %d", shelf, book, loan),
			fmt.Sprintf("DELETE FROM %s WHERE id = %d", []string{"shelves", "books", "loans"}[r.IntN(3)], book),
			fmt.Sprintf("DELETE b, l FROM books b JOIN loans l ON l.book = b.id WHERE b.id = %d", book),
		}[[]int{0, 0, 1, 1, 1, 2, 2, 2, 2, 3, 4, 5, 6, 7}[r.IntN(14)]])
		return err
	}
	readers := e.Repeat(2, 5*time.Millisecond, func(r *rand.Rand) error {
		_, err := queryRead(t, client, r.IntN(queryShops))
		return err
	})
	// A later change would hide a key that was missed, so the rounds are many and short.
	for round := range 10 {
		writers := e.Repeat(2, 2*time.Millisecond, write)
		if writers.Await(15); round == 5 {
			e.Run("verify")
		}
		writers.Stop()
		testserver.Must(t, client.Do(t.Context(), "cs.wait").Err())
		queryWantRight(t, e, client)
	}
	readers.Stop()
	e.Run("verify")
	if logs := e.Logs(); strings.Contains(logs, "gave no keys: MySQL") || strings.Contains(logs, "the whole key") {
		t.Errorf("sweeps stood in for the lookups:\n%s", logs)
	}
}

func TestQueryCaches(t *testing.T) {
	t.Parallel()
	setup := querySetup
	setup.PrivateMySQL = true
	e := harness.New(t, setup)
	e.Configure(`caches:
		home: {key: "home", format: opaque, depends_on: [books], delete_again_after: off}
		tab: {key: "tab:{shelf}:{n}", format: opaque, depends_on: {books: {shelf: shelf}, loans: "SELECT shelf FROM books WHERE id = :book"}}
		top: {key: "top:{n}", format: list, query: "SELECT title FROM books ORDER BY title LIMIT :n", depends_on: [books]}`)
	e.Start()
	e.Wait()
	ctx, gateway := t.Context(), gatewayClient(t, e.Node, 2)
	want := func(got any, want string) {
		t.Helper()
		if fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
	fill := func() {
		t.Helper()
		queryWantRight(t, e, gateway)
		testserver.Must(t, e.Redis.MSet(ctx, "page:1", "x", "page:2", "x", "home", "x", "tab:1:a", "x", "tab:2:a", "x", "tab:3:b", "x").Err())
	}

	t.Log("Redis holds plain values, and an empty collection is remembered")
	fill()
	held, err := queryRead(t, e.Redis, 1)
	testserver.Must(t, err)
	want(held, `[[{"id":1,"title":"Emma","days":"2.5"},{"id":2,"title":"Dune","days":"1.0"}] [Emma Dune] [1 2] [{1 2} {2.5 1}]]`)
	want(e.Keys("[jlsz]*:3"), "[json:3]")
	want(e.Value("json:3"), "[]")
	var empty struct {
		Redis struct {
			Remembered bool    `json:"no_such_row"`
			TTL        float64 `json:"ttl_seconds"`
		}
	}
	e.JSON(&empty, "get", "set:3")
	want(empty.Redis, "{true 0}")

	t.Log("a change reaches only its keys, and rewrite mode reloads them")
	e.SQL("UPDATE loans SET days = 3 WHERE id = 1")
	e.Wait()
	want(e.Keys("[hjlpsz]*[e12]"), "[home json:2 list:1 list:2 page:2 set:2 zset:2]")
	want(e.Keys("tab:*"), "[tab:2:a tab:3:b]")

	t.Log("both images count, and what is left out is swept")
	fill()
	want(gateway.LRange(ctx, "top:1", 0, -1).Val(), "[Dune]")
	e.SQL("UPDATE books SET shelf = 3, title = 'Zazie' WHERE id = 2")
	e.Wait()
	want(e.Keys("[hpt]*"), "[page:2 tab:2:a]")
	want(e.Redis.LRange(ctx, "list:3", 0, -1).Val(), "[Zazie]")

	t.Log("a lookup that comes after its link has gone")
	fill()
	e.Stop()
	e.SQL("DELETE FROM loans WHERE id = 1; DELETE FROM books WHERE id = 1")
	e.Start()
	e.Wait()
	want(e.Keys("page:*"), "[page:2]")
	gateway = gatewayClient(t, e.Node, 2)

	t.Log("the library")
	fill()
	client, err := cache.Open(ctx, e.ConfigFile())
	testserver.Must(t, err)
	defer client.Close()
	type loan struct {
		Title string
		Days  float64
	}
	want(queryGet[[]loan](t, client, "json"), "[[] [{Ulysses 7}]]")
	want(queryGet[[]string](t, client, "list"), "[[] [Ulysses]]")
	want(queryGet[[]int64](t, client, "set"), "[[] [3]]")
	want(queryGet[[]cache.Scored[int]](t, client, "zset"), "[[] [{3 7}]]")

	t.Log("verify")
	e.Run("verify")
	_, err = e.Redis.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		pipe.RPush(ctx, "list:2", "Ulysses")
		pipe.SAdd(ctx, "set:1", 9)
		pipe.ZAdd(ctx, "zset:2", redis.Z{Member: 3, Score: 7.5})
		return pipe.Set(ctx, "json:2", "[]", 0).Err()
	})
	testserver.Must(t, err)
	e.Fails(1, []string{"verify"}, "list:2", "set:1", "zset:2", "json:2")
	e.Run("verify", "--repair")
	queryWantRight(t, e, gateway)

	t.Log("warm")
	e.Configure("caches: {zset: {warm: {keys: SELECT shop FROM shelves}}}")
	testserver.Must(t, e.Redis.Del(ctx, "zset:2").Err())
	e.Run("warm", "zset")
	want(e.Redis.ZRange(ctx, "zset:2", 0, -1).Val(), "[3]")

	t.Log("a lookup that is held up gives way to a sweep")
	lock := e.DB.Session(t)
	fill()
	_, err = lock.ExecContext(ctx, "LOCK TABLES shelves WRITE")
	testserver.Must(t, err)
	e.SQL("UPDATE books SET title = 'Kim' WHERE id = 3")
	e.Eventually("the stream to pass the change", func() error {
		if e.Value("home") != "" {
			return errors.New("a key that needs no lookup is still there")
		}
		return nil
	})
	_, err = lock.ExecContext(ctx, "UNLOCK TABLES")
	testserver.Must(t, err)
	e.Wait()
	e.AwaitLog("cache=page", "gave no keys")
	want(e.Keys("page:*"), "[]")
	queryWantRight(t, e, gateway)

	t.Log("a table that is missing from depends_on")
	e.Stop()
	e.SQL("CREATE VIEW lent AS SELECT book FROM loans")
	e.Configure(`caches: {top: {query: "SELECT title FROM books WHERE id IN (SELECT book FROM lent) LIMIT :n"}}`)
	e.Fails(2, []string{"run"}, "cache top", ".lent", ".loans, which is not in depends_on")
}

// queryGet reads shop 1 with Get, and shop 2 with GetMany.
func queryGet[T any](t *testing.T, client *cache.Client, name string) []T {
	t.Helper()
	typed, err := cache.For[T](client, name)
	testserver.Must(t, err)
	first, err := typed.Get(t.Context(), 1)
	testserver.Must(t, err)
	both, err := typed.GetMany(t.Context(), 1, 2)
	if testserver.Must(t, err); both[0] == nil {
		t.Errorf("cache %s has no value for an empty result", name)
	}
	return []T{first, *both[1]}
}

package cache

import (
	"database/sql"
	"encoding/json"
	"errors"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/internal/testserver"
)

func TestLinksNoDaemonLibrary(t *testing.T) {
	t.Parallel()
	out, err := exec.Command("go", "list", "-deps", ".").Output()
	testserver.Must(t, err)
	if found := regexp.MustCompile(`go-mysql-org|kafka-go|pebble|franz-go`).Find(out); found != nil || !strings.Contains(string(out), "go-redis") {
		t.Fatalf("it links %s:\n%s", found, out)
	}
}

func TestReadThrough(t *testing.T) {
	e := start(t, "", harness.Setup{
		Schema: "ALTER TABLE users ADD UNIQUE (name)",
		Caches: `named: {table: users, key: "name:{name}", null_ttl: off}`,
	})
	a, ctx := open(t, e.Node), t.Context()
	for range 3 {
		a.want(1, "Ada")
		a.want(4, "")
	}
	equal(t, a.users.Stats(), Stats{RedisHits: 4, Misses: 2, Loads: 2})
	equal(t, e.Value("user:1"), `{"id":1,"name":"Ada"}`)

	e.SQL("INSERT INTO users VALUES (4, 'Di'); UPDATE users SET name = 'Eve' WHERE id = 1")
	a.wait()
	before := a.queries()
	rows, err := a.users.GetMany(ctx, []int64{4, 9, 1, 4})
	testserver.Must(t, err)
	equal(t, rows, []*user{{4, "Di"}, nil, {1, "Eve"}, {4, "Di"}})
	equal(t, a.queries()-before, 1)

	// A key names exactly the row that renders it, and nothing else is read from Redis.
	testserver.Must(t, e.Redis.Set(ctx, "user:002", `{"id":2}`, 0).Err())
	_, err = a.users.Get(ctx, "002")
	wantError(t, err, ErrNotFound)
	testserver.Must(t, e.Redis.Del(ctx, "user:002").Err())
	named := typed[user](a, "named")
	for range 2 {
		_, err = named.Get(ctx, "BOB")
		wantError(t, err, ErrNotFound)
	}
	equal(t, named.Stats().Loads, 2)

	testserver.Must(t, e.Redis.RPush(ctx, "user:3", "of another type").Err())
	a.want(3, "Cy")
	e.WantRight()

	if _, err := a.users.Get(ctx, 1, 2); err == nil || !strings.Contains(err.Error(), "takes 1 values, not 2") {
		t.Fatal(err)
	}
	if _, err := For[user](a.Client, "users"); err == nil || !strings.Contains(err.Error(), `nearest name is "user"`) {
		t.Fatal(err)
	}
	testserver.Must(t, a.Close())
	if err := a.has(2, "Bob"); err == nil {
		t.Fatal("a closed client loaded a row")
	}
}

func TestEveryTypeInBothFormats(t *testing.T) {
	e := start(t, "", harness.Setup{
		Schema: `CREATE TABLE things (tag VARBINARY(8), at DATETIME(3), label VARCHAR(20), big BIGINT UNSIGNED, price DECIMAL(6,2), ok BOOL,
				day DATE, seen_at TIMESTAMP(6) NULL, note TEXT, extra JSON, body LONGTEXT, PRIMARY KEY (tag, at, label, big));
			INSERT INTO things VALUES (x'00ff', '2027-01-02 03:04:05.120', 'a:b%', 18446744073709551615, 1.5, 1,
				'2027-01-02', FROM_UNIXTIME(1800000000.25), NULL, '{"a": [1, "é"]}', REPEAT('x', 2 << 20))`,
		Caches: `object: {table: things, key: "o:{tag}:{at}:{label}:{big}"}
hash: {table: things, key: "h:{tag}:{at}:{label}:{big}", format: hash}`,
	})
	type thing struct {
		Tag      []byte
		At, Day  time.Time
		Big      uint64
		Price    float64
		OK       bool
		SeenAt   sql.NullTime
		Note     *string
		Extra    json.RawMessage
		Contents string `json:"body"`
	}
	want := thing{
		Tag: []byte{0, 255}, At: time.Date(2027, 1, 2, 3, 4, 5, 120e6, time.UTC), Day: time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC),
		Big: 1<<64 - 1, Price: 1.5, OK: true, SeenAt: sql.NullTime{Time: time.Unix(1800000000, 25e7).UTC(), Valid: true},
		Extra: json.RawMessage(`{"a":[1,"é"]}`),
	}
	a, key := open(t, e.Node), Key{want.Tag, want.At.In(time.FixedZone("east", 3600)), "a:b%", want.Big}
	var texts []string
	for _, name := range []string{"object", "hash", "object", "hash"} { // loaded, and then from Redis
		rows, err := typed[thing](a, name).GetMany(t.Context(), key)
		testserver.Must(t, err)
		equal(t, len(rows[0].Contents), 2<<20)
		rows[0].Contents = ""
		if e.DB.Server.MariaDB { // where JSON is text
			rows[0].Extra = want.Extra
		}
		equal(t, *rows[0], want)
		text, err := typed[string](a, name).Get(t.Context(), key...)
		testserver.Must(t, err)
		if texts = append(texts, text); text != texts[0] {
			t.Fatalf("the formats differ: %.300s", text)
		}
	}
	equal(t, a.queries(), 2)
}

func TestATableThatChanges(t *testing.T) {
	e := start(t, "format: hash, mode: rewrite, local: true", harness.Setup{})
	a := open(t, e.Node)
	texts := typed[string](a, "user")
	want := func(id any, want string) {
		t.Helper()
		for range 3 {
			got, err := texts.Get(t.Context(), id)
			testserver.Must(t, err)
			equal(t, got, want)
		}
	}
	want(1, `{"id":1,"name":"Ada"}`)
	e.SQL("ALTER TABLE users ADD age INT") // the hash stays as it is
	a.wait()
	want(1, `{"id":1,"name":"Ada","age":null}`)

	e.SQL("ALTER TABLE users MODIFY id VARCHAR(9); INSERT INTO users VALUES ('x', 'Xi', 7)")
	a.wait()
	want(1, `{"id":"1","name":"Ada","age":null}`)
	want("x", `{"id":"x","name":"Xi","age":7}`)

	e.SQL("ALTER TABLE users RENAME COLUMN id TO uid")
	testserver.Eventually(t, "the cache to be refused", func() error {
		_, err := texts.Get(t.Context(), 2)
		if !source.IsUnusable(err) {
			return errors.Join(err, errors.New("it is not"))
		}
		return nil
	})

	e.SQL("ALTER TABLE users RENAME COLUMN uid TO id") // within the time that a refusal is remembered
	a.wait()
	want(2, `{"id":"2","name":"Bob","age":null}`)
}

func TestRefreshServesTheOldValueMeanwhile(t *testing.T) {
	e := start(t, "refresh_after: 1h, jitter: 50%, local: true", harness.Setup{})
	a := open(t, e.Node)
	a.wantLocal(1, "Ada")
	equal(t, a.users.Stats().Refreshes, 0) // jitter is not mistaken for age

	e.DB.Session(t).Run(t, "SET sql_log_bin = 0; UPDATE users SET name = 'Eve' WHERE id = 1")
	unlock := lockUsers(t, e)
	left := e.Redis.PTTL(t.Context(), "user:1").Val()
	testserver.Must(t, e.Redis.PExpire(t.Context(), "user:1", left-61*time.Minute).Err())
	a.until("a refresh", func() bool {
		a.want(1, "Ada")
		return a.users.Stats().Refreshes > 0
	})
	blockedLoad(e)
	for range 50 {
		a.want(1, "Ada")
	}
	unlock()
	e.Eventually("the new value", func() error { return a.has(1, "Eve") })
	a.wantLocal(1, "Eve")
	equal(t, a.queries(), 2)
}

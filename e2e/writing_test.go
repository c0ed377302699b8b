package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/cache"
	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/internal/write"
)

const (
	writingSchema = `CREATE TABLE items (id INT PRIMARY KEY, sku VARCHAR(8) UNIQUE, stock INT NOT NULL DEFAULT 0, sold_at DATETIME);
		INSERT INTO items VALUES (1, 'a', 1000, NULL), (2, 'b', 0, NULL), (3, 'c', 0, NULL)`

	// onlyWhenAsked keeps writes pending.
	onlyWhenAsked = "buffer: {flush_every: 1h}"
)

func writingSetup(how, more, config string) harness.Setup {
	return harness.Setup{
		Schema: writingSchema, Gateway: true, Config: config,
		Caches: `item: {table: items, key: "item:{id}", write: ` + how + `, deletes: true, min: {stock: 0}, ` + more + `}`,
	}
}

// writer is a client of one gateway.
type writer struct {
	*redis.Client
	t *testing.T
}

func writerOf(t *testing.T, n *harness.Node) writer {
	client := redis.NewClient(&redis.Options{Addr: n.Gateway, ReadTimeout: testserver.Patience, MaxRetries: -1, DialerRetries: 1, PoolSize: 64})
	t.Cleanup(func() { _ = client.Close() })
	return writer{client, t}
}

// say sends the words of a command, and words the reply. An error begins with a minus.
func (w writer) say(format string, args ...any) string {
	var words []any
	for word := range strings.FieldsSeq(fmt.Sprintf(format, args...)) {
		words = append(words, word)
	}
	reply, err := w.Do(context.Background(), words...).Result()
	if err != nil && !errors.Is(err, redis.Nil) {
		return "-" + err.Error()
	}
	return fmt.Sprint(reply)
}

// want takes commands and their replies in turn. Of an error, it takes a part.
func (w writer) want(dialogue ...string) {
	w.t.Helper()
	for i := 0; i < len(dialogue); i += 2 {
		got, want := w.say("%s", dialogue[i]), dialogue[i+1]
		if part, isError := strings.CutPrefix(want, "-"); got != want && (!isError || got[0] != '-' || !strings.Contains(got, part)) {
			w.t.Fatalf("%s: got %s, want %s", dialogue[i], got, want)
		}
	}
}

func wantItems(t *testing.T, e *harness.Env, want string) {
	t.Helper()
	if got := e.DB.Text(t, "SELECT GROUP_CONCAT(CONCAT_WS(':', id, sku, stock) ORDER BY id SEPARATOR ' ') FROM items"); got != want {
		t.Fatalf("MySQL has %s, want %s", got, want)
	}
}

func wantBuffer(t *testing.T, n *harness.Node, pending, parked uint64) {
	t.Helper()
	var state write.Status
	if n.JSON(&state, "buffer", "status"); state.Pending != pending || state.Parked != parked {
		t.Fatalf("the buffer is %+v, want %d pending and %d parked", state, pending, parked)
	}
}

func TestWritingCommands(t *testing.T) {
	for how, more := range map[string]string{"behind": "filter: bloom, local: {size: 1MiB}", "through": "format: hash, mode: rewrite"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			e := harness.New(t, writingSetup(how, more, onlyWhenAsked))
			e.Start()
			e.Wait()
			w := writerOf(t, e.Node)
			w.want(
				`GET item:4`, `<nil>`,
				`SET item:4 {"sku":"d"}`, `OK`,
				`GET item:4`, `{"id":4,"sku":"d","stock":0,"sold_at":null}`,
				`HSET item:4 sku e sold_at 2027-01-02T03:04:05Z`, `1`,
				`HGET item:4 sold_at`, `2027-01-02 03:04:05`,
				`HINCRBY item:1 stock -1`, `999`,
				`HINCRBY item:1 stock -1000`, `-min of 0`,
				`HINCRBY item:9 stock 1`, `-no such row`,
				`CS.ONCE first HINCRBY item:1 stock -9`, `990`,
				`CS.ONCE first HINCRBY item:1 stock -9`, `990`,
				`CS.ONCE first GET item:1 x`, `-wrong number`,
				`SET item:4 {} EX 5`, `-no options`,
				`HSET item:4 sku a stock`, `-wrong number`,
				`DEL item:3 item:9`, `1`,
				`EXISTS item:3`, `0`,
			)
			if how == "behind" {
				wantItems(t, e, "1:a:1000 2:b:0 3:c:0")
				w.want(`BF.EXISTS item item:4`, `1`, `HINCRBY item:1 stock 0`, `990`)
				if ttl := e.Redis.PTTL(t.Context(), "item:1").Val(); ttl == -1 || ttl > 5*time.Second {
					t.Errorf("a value that MySQL lacks has a TTL of %s", ttl)
				}
				e.Run("verify")
			} else {
				w.want(`HSET item:4 sku a`, `-Duplicate`)
				wantItems(t, e, "1:a:990 2:b:0 4:e:0")
			}
			e.SQL("UPDATE items SET stock = stock + 10 WHERE id = 1")
			w.want(`CS.WAIT`, `OK`, `HINCRBY item:1 stock 1`, `1001`)

			pipe := w.Pipeline()
			pipe.HIncrBy(t.Context(), "item:2", "stock", 2)
			refused, last := pipe.HIncrBy(t.Context(), "item:2", "stock", -3), pipe.HIncrBy(t.Context(), "item:2", "stock", -1)
			read := pipe.HGet(t.Context(), "item:2", "stock")
			if _, _ = pipe.Exec(t.Context()); refused.Err() == nil || last.Val() != 1 || read.Val() != "1" {
				t.Errorf("a pipeline got %v, %v and %v", refused, last, read)
			}
			w.want(`CS.FLUSH`, `OK`)
			wantItems(t, e, "1:a:1001 2:b:1 4:e:0")
			e.WantRight()
			writeWithLibrary(t, e)
		})
	}
}

func writeWithLibrary(t *testing.T, e *harness.Env) {
	type item struct {
		ID     int
		Code   *string `json:"sku"`
		Stock  int
		SoldAt time.Time
	}
	ctx := t.Context()
	client, err := cache.Open(ctx, e.ConfigFile())
	testserver.Must(t, err)
	defer client.Close()
	items, err := cache.For[item](client, "item")
	testserver.Must(t, err)

	sold := time.Date(2027, 1, 2, 3, 4, 5, 0, time.FixedZone("", 3600))
	testserver.Must(t, items.Set(ctx, item{5, new("f"), 7, sold}, 5))
	testserver.Must(t, items.Update(ctx, map[string]any{"sku": nil}, 5))
	for range 2 {
		if left, err := items.Increment(cache.Once(ctx, "order"), "stock", -3, 5); left != 4 || err != nil {
			t.Errorf("Increment: %d and %v", left, err)
		}
	}
	if got, err := items.Get(ctx, 5); err != nil || got != (item{5, nil, 4, sold.UTC()}) {
		t.Errorf("Get: %+v and %v", got, err)
	}
	_, below := items.Increment(ctx, "stock", -5, 5)
	for want, err := range map[error]error{
		cache.ErrBelowMin: below, cache.ErrInvalid: items.Set(ctx, item{ID: 6}, 5), cache.ErrNotFound: items.Update(ctx, map[string]any{"stock": 1}, 6),
	} {
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	if deleted, err := items.Delete(ctx, 4); !deleted || err != nil {
		t.Errorf("Delete: %v and %v", deleted, err)
	}
	testserver.Must(t, client.Flush(ctx))
	wantItems(t, e, "1:a:1001 2:b:1 5:4")
}

func TestFlashSale(t *testing.T) {
	t.Parallel()
	e := harness.New(t, writingSetup("behind", "", ""))
	e.Start()
	w := writerOf(t, e.Node)
	var sold atomic.Int64
	var buyers sync.WaitGroup
	for range 64 {
		buyers.Go(func() {
			for reply := ""; !strings.Contains(reply, "min of 0"); {
				if reply = w.say("HINCRBY item:1 stock -1"); reply[0] != '-' {
					sold.Add(1)
				}
			}
		})
	}
	buyers.Wait()
	e.Run("buffer", "flush")
	if wantItems(t, e, "1:a:0 2:b:0 3:c:0"); sold.Load() != 1000 {
		t.Errorf("sold %d of 1000", sold.Load())
	}
}

func TestBufferCommands(t *testing.T) {
	t.Parallel()
	e := harness.New(t, writingSetup("behind", "", onlyWhenAsked))
	dataDir := filepath.Join(e.Dir, strings.Repeat("longer-than-a-socket-address-", 5))
	e.Override(fmt.Sprintf("data_dir: %q", dataDir))
	e.Fails(1, []string{"buffer", "status"}, "no write buffer")
	e.Start()
	w := writerOf(t, e.Node)
	w.want(`HSET item:2 sku a`, `0`, `HSET item:3 sku a`, `0`, `HINCRBY item:2 stock 5`, `5`)
	wantBuffer(t, e.Node, 3, 0)
	if info, err := os.Stat(filepath.Join(dataDir, "admin.sock")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the admin socket: %v and %v", info, err)
	}
	e.Run("buffer", "flush")
	w.want(`HGET item:2 sku`, `b`)
	if listed := e.Run("buffer", "parked"); !strings.Contains(listed, "item:3") || !strings.Contains(listed, "Duplicate entry") {
		t.Errorf("parked: %s", listed)
	}
	e.Eventually("status tells of parked writes", func() error {
		if output := e.Try("status").Output(); !strings.Contains(output, "2 parked writes") {
			return errors.New(output)
		}
		return nil
	})
	e.Fails(1, []string{"buffer", "retry", "--all"}, "2 still parked")
	e.Fails(1, []string{"buffer", "drop", "3"}, "no parked write")
	e.Fails(2, []string{"buffer", "drop", "--all"}, "--yes")
	if strings.Contains(e.Logs(), "Duplicate") {
		t.Errorf("the log quotes a value: %s", e.Logs())
	}

	w.want(`HINCRBY item:2 stock 1`, `6`)
	e.Kill()
	wantBuffer(t, e.Node, 1, 2)
	e.SQL("UPDATE items SET sku = 'z' WHERE id = 1")
	e.Run("buffer", "retry", "1")
	e.Run("buffer", "drop", "2")
	e.Run("buffer", "flush")
	wantBuffer(t, e.Node, 0, 0)
	wantItems(t, e, "1:z:1000 2:a:6 3:c:0")
}

func TestWritesOutliveTheirCache(t *testing.T) {
	t.Parallel()
	e := harness.New(t, writingSetup("behind", "", onlyWhenAsked))
	e.Start()
	writerOf(t, e.Node).want(`HINCRBY item:2 stock 5`, `5`)
	e.Kill()
	e.Configure(`caches: {item: null, other: {table: items, key: "other:{id}"}}`)
	e.Start()
	e.Run("buffer", "flush")
	wantItems(t, e, "1:a:1000 2:b:5 3:c:0")
}

func TestOwnership(t *testing.T) {
	t.Parallel()
	e := harness.New(t, writingSetup("behind", "", onlyWhenAsked))
	other := e.NewNode("")
	e.Start()
	other.Start()
	first, second := writerOf(t, e.Node), writerOf(t, other)
	second.want(`CS.ONCE a HINCRBY item:2 stock 1`, `1`, `HGET item:2 stock`, `1`, `HINCRBY item:2 stock -2`, `-min of 0`)
	wantBuffer(t, e.Node, 1, 0)

	var made atomic.Int64
	load := e.Repeat(4, time.Millisecond, func(*rand.Rand) error {
		if reply := second.say("HINCRBY item:3 stock 1"); reply[0] == '-' {
			t.Errorf("a write during a handover: %s", reply)
		}
		made.Add(1)
		return nil
	})
	load.Await(20)
	e.Stop()
	load.Await(20)
	load.Stop()
	second.want(`CS.ONCE a HINCRBY item:2 stock 1`, `1`, `CS.FLUSH`, `OK`, `HINCRBY item:2 stock 10`, `11`)
	wantItems(t, e, fmt.Sprint("1:a:1000 2:b:1 3:c:", made.Load()))

	other.Kill()
	e.Redis.Del(t.Context(), "item:2") // or the pending value would be read until it expires
	e.Start()
	first.want(`HINCRBY item:2 stock 100`, `-buffer adopt`, `CS.FLUSH`, `-does not answer`, `HGET item:2 stock`, `1`)
	e.Run("buffer", "adopt", "--yes")
	first.want(`HINCRBY item:2 stock 100`, `101`)
	other.Start()
	wantBuffer(t, other, 0, 1)
	other.Run("buffer", "retry", "--all")
	other.Run("buffer", "flush")
	wantItems(t, e, fmt.Sprint("1:a:1000 2:b:111 3:c:", made.Load()))
}

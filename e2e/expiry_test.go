package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

func TestRowsOfOneTransactionExpireApart(t *testing.T) {
	harness.BothRoutes(t, harness.Setup{
		Schema: "CREATE TABLE t (id INT PRIMARY KEY, n INT)",
		Caches: `
			json:  {table: t, key: "json:{id}", mode: rewrite, ttl: 1000h}
			hash:  {table: t, key: "hash:{id}", mode: rewrite, ttl: 1000h, format: hash}
			exact: {table: t, key: "exact:{id}", mode: rewrite, ttl: 1000h, jitter: 0%}
			kept:  {table: t, key: "kept:{id}", mode: rewrite, ttl: never}
			held:  {table: t, key: "held:{id}", mode: rewrite, ttl: never, format: hash}`,
	}, func(t *testing.T, e *harness.Env) {
		ctx := t.Context()
		e.Start()
		e.Wait()
		e.SQL(`INSERT INTO t WITH RECURSIVE s (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM s WHERE id < 500) SELECT id, 0 FROM s`)
		e.WantPresent()

		// hours lists the distinct TTLs of a cache, to the nearest hour; 0 is none.
		hours := func(cache string) (distinct []int) {
			for _, key := range e.Keys(cache + ":*") {
				ttl, err := e.Redis.TTL(ctx, key).Result()
				testserver.Must(t, err)
				distinct = append(distinct, int(ttl.Round(time.Hour).Hours()))
			}
			slices.Sort(distinct)
			return slices.Compact(distinct)
		}
		for _, cache := range []string{"json", "hash"} {
			if got := hours(cache); len(got) < 4 || got[0] < 900 || got[len(got)-1] > 1100 {
				t.Errorf("%s expires after %v hours, want a spread within 10%% of 1000", cache, got)
			}
		}
		if got := hours("exact"); !slices.Equal(got, []int{1000}) {
			t.Errorf("without jitter, keys expire after %v hours", got)
		}

		for _, key := range []string{"kept:1", "held:1"} {
			testserver.Must(t, e.Redis.Expire(ctx, key, 5*time.Hour).Err())
		}
		e.SQL("UPDATE t SET n = 1 WHERE id = 1")
		e.Wait()
		if got := append(hours("kept"), hours("held")...); !slices.Equal(got, []int{0, 0}) {
			t.Errorf("with ttl: never, keys expire after %v hours", got)
		}
	})
}

func TestSecondDeleteSurvivesACrash(t *testing.T) {
	const delay = 3 * time.Second
	harness.BothRoutes(t, harness.Setup{
		PrivateMySQL: true, // A resync would delete the key too.
		Schema:       "CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 0)",
		Caches:       fmt.Sprintf(`page: {table: t, key: "page:{id}", format: opaque, delete_again_after: %v}`, delay),
	}, func(t *testing.T, e *harness.Env) {
		fill := func() { testserver.Must(t, e.Redis.Set(t.Context(), "page:1", "stale", 0).Err()) }
		awaitDelete := func() {
			e.Eventually("page:1 to be deleted", func() error {
				if value := e.Value("page:1"); value != "" {
					return fmt.Errorf("it holds %q", value)
				}
				return nil
			})
		}
		e.Eventually("a crash between the two deletes", func() error {
			e.Start()
			e.Wait()
			fill()
			began := time.Now()
			e.SQL("UPDATE t SET n = n + 1")
			awaitDelete()
			e.Kill()
			if took := time.Since(began); took >= delay {
				return fmt.Errorf("it came after %v", took)
			}
			return nil
		})
		fill() // A slow reader stores what it read before the change.
		e.Start()
		awaitDelete()
		wantNoResync(t, e)
	})
}

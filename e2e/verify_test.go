package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/sweep"
	"github.com/cachesync/cachesync/internal/testserver"
)

// quietMySQL is shared only by tests that set off no resync of another's cache, which would remove its planted keys.
var quietMySQL = testserver.Shared(func(t testserver.T) *testserver.MySQL { return testserver.StartMySQL(t) })

func newQuietEnv(t *testing.T, setup harness.Setup) *harness.Env {
	t.Parallel()
	setup.DB = quietMySQL(t).NewDatabase(t)
	return harness.New(t, setup)
}

func quietRoutes(t *testing.T, setup harness.Setup, scenario func(*testing.T, *harness.Env)) {
	t.Parallel()
	for name, kafka := range map[string]bool{"direct": false, "kafka": true} {
		setup := setup
		setup.Kafka = kafka
		t.Run(name, func(t *testing.T) { scenario(t, newQuietEnv(t, setup)) })
	}
}

func verifyReport(e *harness.Env, args ...string) (found sweep.Verification, kinds map[string]sweep.Kind) {
	e.JSON(&found, append([]string{"verify"}, args...)...)
	kinds = map[string]sweep.Kind{}
	for _, cache := range found.Caches {
		for _, d := range cache.Differences {
			kinds[d.Key] = d.Kind
		}
	}
	return found, kinds
}

func plantKeys(t *testing.T, e *harness.Env, commands ...[]any) {
	t.Helper()
	for _, command := range commands {
		testserver.Must(t, e.Redis.Do(t.Context(), command...).Err())
	}
}

func TestVerifyFindsAndRepairs(t *testing.T) {
	quietRoutes(t, commandsSetup(), func(t *testing.T, e *harness.Env) {
		e.Start()
		e.SQL("INSERT INTO users VALUES (4, 'Di')")
		e.Wait()
		e.Fill()
		e.Run("verify")
		side := e.Name + ":s:"
		plantKeys(t, e,
			[]any{"set", "user:1", "\x1b[2J"},
			[]any{"del", "user:2", "user:3"}, []any{"rpush", "user:2", "Bob"},
			[]any{"set", side + "user:3", "N", "ex", 600},
			[]any{"set", side + "user:77", "N", "ex", 600}, // rightly
			[]any{"set", "user:99", `{"id":99}`},
			[]any{"hset", "tag:1", "label", "stale"})
		want := map[string]sweep.Kind{
			"user:1": sweep.WrongValue, "user:2": sweep.WrongType, "user:3": sweep.StaleNoRow, "user:99": sweep.Orphan, "tag:1": sweep.WrongValue,
		}
		if found, kinds := verifyReport(e); found.OK || !maps.Equal(kinds, want) {
			t.Fatalf("verify found %v, want %v", kinds, want)
		}
		e.Fails(1, []string{"verify", "tag"}, "wrong value  tag:1", "--repair")
		e.Fails(1, []string{"get", "user:1"}, "DIFFERS", `\x1b[2J`, `{"id":1,"name":"Ada"}`, "never expires")
		e.Fails(1, []string{"get", "user:3"}, "stale marker")

		e.Run("verify", "--repair")
		e.WantPresent("user")
		e.WantRight()
		e.Run("verify")
		if sides := e.Keys(side + "*"); !slices.Equal(sides, []string{side + "user:77"}) {
			t.Errorf("side keys left: %v", sides)
		}
		if out := e.Run("get", "tag:2"); !strings.Contains(out, `label="old"`) {
			t.Errorf("get printed %s", out)
		}
		e.Fails(1, []string{"get", "nobody:1"}, "no cache's key", "user:{id}")
		e.Fails(2, []string{"verify", "users"}, "no cache named", "user")

		e.Stop()
		e.SQL("UPDATE users SET name = 'Eve' WHERE id = 4")
		e.Fails(1, []string{"verify"}, "the daemon is not running", "user:4")
	})
}

// A stream that is always some way behind makes the toggled rows differ at most looks.
func TestVerifyRaisesNoFalseAlarmUnderWrites(t *testing.T) {
	setup := commandsSetup()
	setup.Schema += `; INSERT INTO users WITH RECURSIVE n(i) AS (SELECT 4 UNION ALL SELECT i + 1 FROM n WHERE i < 500) SELECT i, 'a' FROM n`
	quietRoutes(t, setup, func(t *testing.T, e *harness.Env) {
		e.Start()
		e.Wait()
		e.Fill()
		plantKeys(t, e, []any{"set", "user:1", "{}"})
		// 5,000 rows a second, or what the stream can follow on a slow machine: verify would wait for it without end.
		step := 0
		load := e.Repeat(1, 10*time.Millisecond, func(random *rand.Rand) error {
			var applied int
			_, _ = fmt.Sscanf(e.Redis.Get(t.Context(), "user:3").Val(), `{"id":3,"name":"%d`, &applied) // 0 before the first step
			if step > applied+20 {
				return fmt.Errorf("the stream is at step %d of %d", applied, step)
			}
			step++
			_, err := e.DB.Exec(fmt.Sprintf("UPDATE users SET name = IF(id = 3, '%d', IF(name = 'a', 'b', 'a')) WHERE id BETWEEN 3 AND 27 OR id BETWEEN %d AND %[2]d + 24",
				step, 29+random.IntN(440)))
			return err
		})
		for range 5 {
			load.Await(3)
			if found, kinds := verifyReport(e, "user"); !maps.Equal(kinds, map[string]sweep.Kind{"user:1": sweep.WrongValue}) {
				t.Fatalf("verify should find only the planted key: %v, stalled: %q", kinds, found.Stalled)
			}
		}
	})
}

func TestVerifyPassesOverUnflushedWrites(t *testing.T) {
	e := newQuietEnv(t, commandsSetup())
	e.Start()
	e.Wait()
	plantKeys(t, e, []any{"set", "user:1", "{}"}, []any{"set", e.Name + ":s:user:1", "W"})
	if found, kinds := verifyReport(e, "user", "--repair"); len(kinds) > 0 || found.Caches[0].Changing != 1 || e.Value("user:1") != "{}" {
		t.Errorf("a pending write was taken for a difference: %+v", found.Caches[0])
	}
}

func TestSweepsTouchOnlyTheirOwnKeys(t *testing.T) {
	for name, masters := range map[string]int{"server": 0, "cluster": 3} {
		t.Run(name, func(t *testing.T) {
			setup := commandsSetup()
			setup.Masters = masters
			e := newQuietEnv(t, setup)
			strangers := []string{"user:", "user:1:orders", "user:007", "user:abc", "user:*", "user:1\n", "users:1", "xuser:1", "other:s:user:1"}
			for _, key := range strangers {
				plantKeys(t, e, []any{"set", key, "theirs"})
			}
			e.Start()
			e.Wait()
			for _, step := range []struct {
				name string
				do   func()
			}{
				{"verify --repair", func() { e.Run("verify", "user", "--repair") }},
				{"evict", func() {
					e.Fails(2, []string{"evict", "user"}, "no terminal", "--yes")
					if out := e.Run("evict", "user", "--yes"); !strings.Contains(out, "Evicted 4 keys") || e.Value("user:1") != "" {
						t.Errorf("evict printed %s", out)
					}
				}},
				{"a resync", func() { e.SQL("TRUNCATE users"); e.Wait() }},
			} {
				e.Fill()
				plantKeys(t, e, []any{"set", "user:99", `{"id":99}`})
				if step.do(); e.Value("user:99") != "" || len(e.Keys("tag:*")) != 2 {
					t.Errorf("%s left the orphan, or took another cache's keys", step.name)
				}
				for _, key := range strangers {
					if e.Value(key) != "theirs" {
						t.Errorf("%s touched %q", step.name, key)
					}
				}
			}
		})
	}
}

func TestEvictAndGetWithoutMySQL(t *testing.T) {
	e := newQuietEnv(t, commandsSetup())
	mysql := e.ProxyMySQL()
	e.Start()
	e.Wait()
	e.Stop()
	e.Fill()
	side := e.Name + ":s:"
	plantKeys(t, e, []any{"set", side + "user:9", "N"}, []any{"set", side + "tag:9", "N"})
	mysql.Retarget("")
	e.Fails(1, []string{"get", "user:1"}, "cannot reach MySQL", "Ada")
	e.Fails(1, []string{"verify"}, "cannot reach MySQL")
	e.Run("evict", "user", "--yes")
	if left := append(e.Keys("user:*"), e.Keys(side+"*")...); !slices.Equal(left, []string{side + "tag:9"}) {
		t.Errorf("left: %v", left)
	}
}

func TestAuditReportsAWrongKeyUntilItIsRepaired(t *testing.T) {
	e := newQuietEnv(t, commandsSetup())
	e.Configure("caches: {user: {audit: 100}}")
	e.Start()
	e.Wait()
	e.Fill()
	plantKeys(t, e, []any{"set", "user:2", `{"id":2,"name":"Mallory"}`})
	e.AwaitLog("audit", "cache=user", "wrong value")
	awaitCommand(e, 1, []string{"status"}, "the audit of cache user has found 1 key wrong")
	e.Run("verify", "--repair")
	awaitCommand(e, 0, []string{"status", "--json"}, `"mismatches":1,"wrong":0`)
	for _, private := range []string{"Mallory", "Bob", "user:2"} {
		if strings.Contains(e.Logs(), private) {
			t.Errorf("the log has %q:\n%s", private, e.Logs())
		}
	}
}

func TestResyncReplacesKeysThatAllDiffer(t *testing.T) {
	setup := commandsSetup()
	setup.Schema += `; INSERT INTO users WITH RECURSIVE n(i) AS (SELECT 4 UNION ALL SELECT i + 1 FROM n WHERE i < 600) SELECT i, 'a' FROM n`
	e := newQuietEnv(t, setup)
	e.Start()
	e.Wait()
	e.Fill()
	plantKeys(t, e, []any{"set", "user:9999", `{"id":9999}`})
	e.SQL("ALTER TABLE users ADD COLUMN age INT")
	e.WantPresent("user")

	load := e.Repeat(1, time.Millisecond, func(random *rand.Rand) error {
		_, err := e.DB.Exec("UPDATE users SET name = ? WHERE id = ?", fmt.Sprint(random.Int32()), random.IntN(600))
		return err
	})
	load.Await(5)
	e.SQL("ALTER TABLE users DROP COLUMN age")
	load.Await(100)
	load.Stop()
	e.WantPresent("user")
}

package e2e

import (
	"fmt"
	"net/http"
	"syscall"
	"testing"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

var clockSetup = harness.Setup{
	Schema: "CREATE TABLE clock (id INT PRIMARY KEY, tick INT)",
	Caches: `clock: {table: clock, key: "clock:{id}", mode: rewrite}`,
}

// startClock starts the daemon, and returns once clock:1 is in Redis at tick 1.
func startClock(e *harness.Env) {
	e.Start()
	e.Wait()
	e.SQL("INSERT INTO clock VALUES (1, 1)")
	e.WantPresent("clock")
}

// holdTick commits a tick, and returns once the batch that carries it is held on its way to Redis.
func holdTick(t *testing.T, e *harness.Env, redis *testserver.Proxy, tick int) {
	t.Helper()
	redis.HoldAt(t, fmt.Sprintf(`"tick":%d}`, tick), func() { e.SQL("UPDATE clock SET tick = ?", tick) })
}

func TestLateBatchChangesNothing(t *testing.T) {
	for name, meanwhile := range map[string]func(*harness.Env){
		"from a connection that timed out": func(*harness.Env) {},
		"from a replaced worker":           func(e *harness.Env) { e.Kill(); e.Start() },
	} {
		t.Run(name, func(t *testing.T) {
			harness.BothRoutes(t, clockSetup, func(t *testing.T, e *harness.Env) {
				redis := e.ProxyRedis()
				watchTicks(t, e.RedisServer)
				startClock(e)

				holdTick(t, e, redis, 2)
				meanwhile(e)
				e.SQL("UPDATE clock SET tick = 3")
				e.WantPresent()

				redis.Release()
				e.Eventually("the late batch to arrive", func() error {
					if pending := redis.Pending(); pending > 0 {
						return fmt.Errorf("%d bytes to go", pending)
					}
					return nil
				})
				e.WantPresent()
			})
		})
	}
}

func TestHeldCommitIsNotAppliedUntilVisible(t *testing.T) {
	for name, flags := range map[string][]string{"gtids": nil, "heartbeat": testserver.NoGTIDs} {
		t.Run(name, func(t *testing.T) {
			setup := clockSetup
			setup.PrivateMySQL, setup.MySQLFlags = true, flags
			setup.Config = `caches: {lazy: {table: clock, key: "lazy:{id}"}}`
			harness.BothRoutes(t, setup, func(t *testing.T, e *harness.Env) {
				startClock(e)
				e.Fill("lazy")

				release := e.DB.HoldCommit(t, "UPDATE clock SET tick = 2")
				// This gives the daemon its chance, and shows that it does not claim to have caught up.
				e.Fails(1, []string{"wait", "--timeout", "1500ms"})
				if c := e.Compare(); c.Right != 2 {
					t.Fatalf("a commit that no reader can see has reached Redis: %v", c)
				}

				e.Fill("lazy") // A reader that missed now would store the old row.
				release()
				e.WantPresent("clock")
				e.WantRight("lazy")
			})
		})
	}
}

func TestSIGTERMDrains(t *testing.T) {
	setup := clockSetup
	setup.PrivateMySQL = true
	harness.BothRoutes(t, setup, func(t *testing.T, e *harness.Env) {
		redis := e.ProxyRedis()
		startClock(e)

		holdTick(t, e, redis, 2)
		e.SQL("UPDATE clock SET tick = 3") // It is queued behind the held batch.
		e.Process.Signal(t, syscall.SIGTERM)
		e.AwaitHTTP("/readyz", http.StatusServiceUnavailable)
		redis.Release()
		if state := e.Process.Wait(t); !state.Success() {
			t.Fatal(state)
		}
		if c := e.Compare(); c.Right != 1 {
			t.Fatal(c)
		}

		e.SQL("UPDATE clock SET tick = 4")
		e.Start()
		e.WantPresent()
		wantNoResync(t, e)
	})
}

package e2e

import (
	"math/rand/v2"
	"testing"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

func TestKillsLoseNothingAndReplayNothing(t *testing.T) {
	for name, flags := range map[string][]string{"gtids": nil, "positions": testserver.NoGTIDs} {
		t.Run(name, func(t *testing.T) {
			setup := churnSetup
			setup.MySQLFlags = flags
			harness.BothRoutes(t, setup, func(t *testing.T, e *harness.Env) {
				watchTicks(t, e.RedisServer)
				load := startChurn(e)
				random := rand.New(rand.NewPCG(1, 2))
				for range 5 {
					awaitChange(e, "clock:1")
					load.Await(random.IntN(40))
					e.Kill()
					wantNoResync(t, e)
					load.Await(random.IntN(40))
					e.Launch()
				}
				load.Stop()
				wantChurnApplied(t, e)
			})
		})
	}
}

func TestRedisRestartedFromAnOldFileIsRewound(t *testing.T) {
	harness.BothRoutes(t, churnSetup, func(t *testing.T, e *harness.Env) {
		load := startChurn(e)
		rollBack := func() {
			e.Wait()
			e.RedisServer.Kill(t)
			e.RedisServer.Start(t)
		}
		load.Await(30)
		testserver.Must(t, e.Redis.Save(t.Context()).Err())
		load.Await(60)
		rollBack()
		load.Await(30)
		load.Stop()
		wantChurnApplied(t, e)

		// With nothing being written, only a worker that checks its fence while idle can notice.
		rollBack()
		wantChurnApplied(t, e)

		e.Kill()
		e.RedisServer.Kill(t)
		e.RedisServer.Start(t)
		e.Start()
		wantChurnApplied(t, e)
	})
}

func TestServersRestartedUnderLoad(t *testing.T) {
	setup := churnSetup
	setup.PrivateKafka = true
	harness.BothRoutes(t, setup, func(t *testing.T, e *harness.Env) {
		watchTicks(t, e.RedisServer)
		load := startChurn(e)
		servers := []*testserver.Server{e.DB.Server.Server}
		if e.Kafka != nil {
			servers = append(servers, e.Kafka.Server)
		}
		for _, server := range servers {
			load.Await(40)
			server.Kill(t)
			server.Start(t)
			load.Await(40)
			awaitChange(e, "clock:1")
			server.Stop(t)
			server.Start(t)
		}
		load.Await(40)
		load.Stop()
		wantChurnApplied(t, e)
	})
}

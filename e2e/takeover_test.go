package e2e

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/cachesync/cachesync/e2e/harness"
)

// nodeWhere waits for one of the nodes to have a gauge above 0, and returns the first that does.
func nodeWhere(e *harness.Env, gauge string, nodes ...*harness.Node) (found *harness.Node) {
	e.Eventually("a node with "+gauge, func() error {
		for _, node := range nodes {
			_, metrics := node.HTTP("/metrics")
			if _, value, ok := strings.Cut(metrics, "\ncachesync_"+gauge+" "); ok && !strings.HasPrefix(value, "0") {
				found = node
				return nil
			}
		}
		return errors.New("there is none")
	})
	return found
}

// timeTakeover logs how long it is from a fault until commits made after it are in Redis. The goal is 15 s,
// which is not asserted, since a busy machine can miss it.
func timeTakeover(t *testing.T, e *harness.Env, load *harness.Load, what string, fault func()) {
	t.Helper()
	load.Await(20)
	e.Wait()
	began := time.Now()
	fault()
	load.Await(20)
	e.Wait()
	t.Logf("%s was replaced in %.1f s", what, time.Since(began).Seconds())
}

// wantResumed is wantChurnApplied for a load that lasts long enough to change every row.
func wantResumed(t *testing.T, e *harness.Env, nodes ...*harness.Node) {
	t.Helper()
	e.WantPresent("user", "card", "item", "clock")
	e.WantRight("email", "brief", "page", "price")
	for _, node := range nodes {
		if resyncs := node.Resyncs(); len(resyncs) > 0 {
			t.Errorf("a daemon resynced, where it should have resumed: %s", resyncs)
		}
	}
}

// A woken node still holds batches and a binlog connection from before it was replaced.
func TestFrozenAndKilledNodesAreReplaced(t *testing.T) {
	harness.BothRoutes(t, churnSetup, func(t *testing.T, e *harness.Env) {
		watchTicks(t, e.RedisServer)
		load := startChurn(e)
		active, standby := e.Node, e.NewNode("")
		if standby.Start(); nodeWhere(e, "capturing", active, standby) == standby {
			active, standby = standby, active
		}
		timeTakeover(t, e, load, "a frozen daemon", active.Freeze)
		active.Thaw()
		load.Await(20)
		timeTakeover(t, e, load, "a killed daemon", func() { nodeWhere(e, "capturing", standby, active).Kill() })
		load.Stop()
		wantResumed(t, e, active, standby)
	})
}

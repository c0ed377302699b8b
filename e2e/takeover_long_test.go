//go:build long

package e2e

import (
	"testing"

	"github.com/cachesync/cachesync/e2e/harness"
)

func TestEachRoleIsReplacedOnItsOwn(t *testing.T) {
	t.Parallel()
	setup := churnSetup
	setup.Kafka = true
	e := harness.New(t, setup)
	watchTicks(t, e.RedisServer)
	load := startChurn(e)
	roles := []struct {
		name, gauge string
		nodes       []*harness.Node
	}{
		{"capture", "capturing", []*harness.Node{e.NewNode(""), e.NewNode("")}},
		{"apply", "partitions", []*harness.Node{e.NewNode(""), e.NewNode("")}},
	}
	for _, role := range roles {
		for _, node := range role.nodes {
			node.Start("--roles", role.name)
		}
	}
	e.Stop()

	for _, role := range roles {
		load.Await(20)
		e.Wait()
		killed := nodeWhere(e, role.gauge, role.nodes...)
		timeTakeover(t, e, load, "a killed "+role.name+" daemon", killed.Kill)
		killed.Start("--roles", role.name)
		frozen := nodeWhere(e, role.gauge, role.nodes...)
		timeTakeover(t, e, load, "a frozen "+role.name+" daemon", frozen.Freeze)
		frozen.Thaw()
	}
	load.Await(20)
	load.Stop()
	wantResumed(t, e, append(roles[0].nodes, roles[1].nodes...)...)
}

// Package status gathers the state of a deployment, from any machine that has its configuration.
package status

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/gateway"
	"github.com/cachesync/cachesync/internal/health"
	"github.com/cachesync/cachesync/internal/reader"
	"github.com/cachesync/cachesync/internal/sweep"
	"github.com/cachesync/cachesync/internal/write"
	"github.com/cachesync/cachesync/sink"
)

const nodesSubject = "nodes"

// Node is what a running daemon says of itself, through Redis.
type Node struct {
	Name     string            `json:"name"`
	Version  string            `json:"version"`
	Started  time.Time         `json:"started"`
	Reported time.Time         `json:"reported"` // when the counters were read
	Roles    []deployment.Role `json:"roles"`

	Starting   bool  `json:"starting,omitempty"` // it is not ready yet
	Capturing  bool  `json:"capturing"`
	Partitions int64 `json:"partitions"` // how many it applies

	Captured         int64   `json:"captured"`
	Applied          int64   `json:"applied"`
	AppliedPerSecond float64 `json:"applied_per_second"`
	Resyncs          int64   `json:"resyncs"`
	Rewinds          int64   `json:"rewinds"`

	Gateway *gateway.Stats          `json:"gateway,omitempty"`
	Reads   map[string]reader.Stats `json:"reads,omitempty"` // through the gateway, by cache

	Audits []sweep.Audit `json:"audits,omitempty"`
	Buffer *write.Status `json:"buffer,omitempty"`

	Problems []health.Problem `json:"problems"`
}

// Publish makes the report known for a while. A life of 0 withdraws it.
func (n *Node) Publish(ctx context.Context, redis *sink.Sink, life time.Duration) error {
	return redis.Report(ctx, nodesSubject, n.Name, checkpoint.Encode(n), life)
}

// Nodes returns the daemons that are running, by name.
func Nodes(ctx context.Context, redis *sink.Sink) ([]Node, error) {
	reports, err := redis.Reports(ctx, nodesSubject)
	nodes := make([]Node, len(reports))
	for i, report := range reports {
		if err := checkpoint.Decode([]byte(report), &nodes[i]); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(nodes, func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
	return nodes, err
}

// AnyHas reports whether one of the daemons has a role.
func AnyHas(nodes []Node, role deployment.Role) bool {
	return slices.ContainsFunc(nodes, func(n Node) bool { return slices.Contains(n.Roles, role) })
}

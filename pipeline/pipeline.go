// Package pipeline carries changes from the capture to Redis, in process or through
// Kafka, turns them into operations on keys, and applies those in order.
package pipeline

import (
	"context"
	"sync/atomic"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/health"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/sink"
)

// Pipeline is one process's part in the stream.
type Pipeline struct {
	Config  *config.Config
	Source  *source.Source
	Sink    *sink.Sink
	Monitor *health.Monitor

	// Node names this daemon among the others, and stays the same when it restarts.
	Node string

	// Background runs in the process that applies the first partition.
	Background Background

	Stats Stats
}

// Background is the work that follows batches, of which a deployment needs only one instance.
type Background interface {
	Run(ctx context.Context) error
	// Wake says that a batch has just left causes, or keys to reload.
	Wake(causes, reloads bool)
}

// Stats counts what a process has done.
type Stats struct {
	Captured, Applied atomic.Int64 // changes other than marks
	Rewinds           atomic.Int64

	Capturing  atomic.Bool  // this process is the active capture
	Partitions atomic.Int64 // how many it applies
}

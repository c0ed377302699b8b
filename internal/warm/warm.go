// Package warm fills caches ahead of their readers.
//
// A run has one coordinator: the command, or a daemon. It cuts the keys into ranges and
// hands each out as a task, through Kafka or to its own process. A worker loads a task's
// keys through package fill and marks the range in Redis, which is how the coordinator
// learns of progress, and how a later run learns what need not be loaded again.
package warm

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/sink"
)

// Warmer is one process's part in warming. It is safe for concurrent use.
type Warmer struct {
	*deployment.Deployment
	name string // of the process

	// turns has room for the chunks that are loaded at once. A chunk takes its turn before
	// its leases, since readers wait for a lease while its holder queues.
	turns     chan struct{}
	requester *requester
	memory    memory

	mu      sync.Mutex
	loaders map[string]*loader
}

// New returns the warmer of the named process.
func New(d *deployment.Deployment, name string) *Warmer {
	return &Warmer{
		Deployment: d, name: name, turns: make(chan struct{}, d.Source.SpareLoads()),
		requester: newRequester(), memory: memory{sink: d.Sink}, loaders: map[string]*loader{},
	}
}

// settings returns a cache's warm section, which is empty if it has none.
func settings(cache *config.Cache) config.Warm {
	if cache.Warm == nil {
		return config.Warm{}
	}
	return *cache.Warm
}

// outage is how long a server may fail before a run does.
const outage = 15 * time.Second

// persist calls try until it succeeds, or fails in a way that waiting does not mend.
func persist(ctx context.Context, try func() error) error {
	var since time.Time
	return pace.Until(ctx, time.Second, func() (bool, error) {
		err := try()
		switch {
		case err == nil || isFinal(err):
			return true, err
		case errors.Is(err, source.ErrBusy): // readers come first
			since = time.Time{}
		case since.IsZero():
			since = time.Now()
		case time.Since(since) > outage:
			return true, err
		}
		return false, nil
	})
}

// finalError is one that trying again at once would only repeat.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

func isFinal(err error) bool {
	_, final := errors.AsType[finalError](err)
	return final || source.IsUnusable(err) || isFull(err) || source.IsRejected(err) || sink.IsRefused(err) ||
		errors.Is(err, sink.ErrRunOver) || errors.Is(err, checkpoint.ErrNewerFormat)
}

// decode reads a stored document. One that is not there is the zero value.
func decode[T any](stored string) (document T, err error) {
	if stored != "" {
		err = checkpoint.Decode([]byte(stored), &document)
	}
	return document, err
}

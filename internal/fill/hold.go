package fill

import (
	"context"
	"time"

	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/sink"
)

// RenewEvery is how often the holder of leases shows that it is alive.
const RenewEvery = 125 * time.Millisecond

// Hold renews leases while work runs, so that readers can tell a slow load from a dead
// one. If work fails or panics it gives them up, so that nobody waits for them.
func Hold(ctx context.Context, redis *sink.Sink, leases *sink.Leases, work func() error) (err error) {
	renewing, stop := context.WithCancel(ctx)
	stopped := make(chan struct{})
	timer := time.AfterFunc(RenewEvery, func() {
		defer close(stopped)
		_ = pace.Every(renewing, RenewEvery, func() error {
			attempt, cancel := context.WithTimeout(renewing, time.Second)
			defer cancel()
			_ = redis.Renew(attempt, leases) // at worst another takes them over
			return nil
		})
	})
	done := false
	defer func() {
		if stop(); !timer.Stop() {
			<-stopped
		}
		if !done {
			detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			defer cancel()
			_ = redis.Release(detached, leases) // they expire anyway
		}
	}()
	err = work()
	done = err == nil
	return err
}

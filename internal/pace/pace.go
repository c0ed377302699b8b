// Package pace holds the ways in which cachesync waits.
package pace

import (
	"context"
	"time"
)

// Sleep waits for a while, or returns the context's error if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return ctx.Err()
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

var started = time.Now()

// Beat returns the time until a multiple of an interval, at least a quarter of one away. So a
// process's periodic jobs wake together, and waking is most of what an idle one costs.
func Beat(interval time.Duration) time.Duration {
	least := interval / 4
	return least + interval - (time.Since(started)+least)%interval
}

// Every calls do at once and then at each Beat, until it fails or the context ends.
func Every(ctx context.Context, interval time.Duration, do func() error) error {
	for {
		if err := do(); err != nil {
			return err
		}
		if err := Sleep(ctx, Beat(interval)); err != nil {
			return err
		}
	}
}

// Until calls done until it reports true or fails, or the context ends. The pauses
// start short, and grow to longest.
func Until(ctx context.Context, longest time.Duration, done func() (bool, error)) error {
	for pause := 200 * time.Microsecond; ; pause = min(pause*3/2, longest) {
		if finished, err := done(); finished || err != nil {
			return err
		}
		if err := Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

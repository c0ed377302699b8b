package source

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/pace"
)

// limit bounds how many loads run at once, and how many begin each second.
type limit struct {
	slots chan struct{}
	pace  *rate.Limiter
	wait  time.Duration
}

func newLimit(cfg config.MySQL) *limit {
	// A burst of a fiftieth of a second's worth covers the lateness of timers.
	burst := min(max(cfg.MaxLoads, cfg.MaxLoadsPerSecond/50), cfg.MaxLoadsPerSecond)
	return &limit{
		slots: make(chan struct{}, cfg.MaxLoads),
		pace:  rate.NewLimiter(rate.Limit(cfg.MaxLoadsPerSecond), burst),
		wait:  cfg.LoadWait,
	}
}

// acquire waits for a load's turn. It takes the slot first: loads that had passed
// the pace and then queued for slots could all begin together.
func (l *limit) acquire(ctx context.Context) error {
	deadline := time.Now().Add(l.wait)
	select {
	case l.slots <- struct{}{}:
	default:
		select {
		case l.slots <- struct{}{}:
		case <-time.After(l.wait):
			return ErrBusy
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if l.pace.Allow() {
		return nil
	}
	waiting, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if l.pace.Wait(waiting) == nil {
		return nil
	}
	l.release()
	if err := ctx.Err(); err != nil {
		return err
	}
	return ErrBusy
}

func (l *limit) release() { <-l.slots }

// InTurn calls load until it is not ErrBusy, and so gives way to readers for as long as they use up the limit.
// It pauses in between, as the limit refuses at once a load whose turn it can tell will not come.
func InTurn(ctx context.Context, load func() error) error {
	return pace.Until(ctx, 50*time.Millisecond, func() (bool, error) {
		if err := load(); !errors.Is(err, ErrBusy) {
			return true, err
		}
		return false, nil
	})
}

type sparing struct{}

// Sparing returns a context whose loads, all together, take at most half of the load limit.
func Sparing(ctx context.Context) context.Context { return context.WithValue(ctx, sparing{}, true) }

// SpareLoads is how many Sparing loads run at once.
func (s *Source) SpareLoads() int { return cap(s.spare.slots) }

func spareShare(cfg config.MySQL) config.MySQL {
	cfg.MaxLoads, cfg.MaxLoadsPerSecond, cfg.LoadWait = max(1, cfg.MaxLoads/2), max(1, cfg.MaxLoadsPerSecond/2), time.Minute
	return cfg
}

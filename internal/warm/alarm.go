package warm

import (
	"context"
	"slices"
	"sync"
	"time"

	cron "github.com/netresearch/go-cron"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/sink"
)

// request asks for a run. It stays in Redis until one has answered it, so it outlives
// the daemon that made it, and the one that was answering it.
type request struct {
	Trigger Trigger   `json:"trigger"`
	At      time.Time `json:"at"`
}

// alarm asks for a cache's runs when they are due.
type alarm struct {
	sink     *sink.Sink
	cache    *config.Cache
	schedule cron.Schedule // nil for none

	mu      sync.Mutex
	started bool      // the daemon's start has been made known
	fired   time.Time // when any daemon last fired the schedule, or this one started
}

func newAlarm(redis *sink.Sink, cache *config.Cache) (a *alarm, err error) {
	a = &alarm{sink: redis, cache: cache, fired: time.Now()}
	if err = new(Options).Check(cache); err == nil && cache.Warm.Schedule != "" {
		a.schedule, err = cron.ParseStandard(cache.Warm.Schedule)
	}
	return a, err
}

func isScheduled(alarms []*alarm, cache string) bool {
	return slices.ContainsFunc(alarms, func(a *alarm) bool { return a.cache.Name == cache })
}

func ringAll(ctx context.Context, alarms []*alarm) error {
	for _, a := range alarms {
		if err := a.ring(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (a *alarm) ring(ctx context.Context) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.cache.Warm.OnStart {
		if err := a.ringIfCold(ctx); err != nil {
			return err
		}
	}
	now := time.Now()
	if !a.isDue(now) {
		return nil
	}
	book := a.sink.WarmBook(a.cache.Name)
	page, err := book.Read(ctx)
	if err != nil {
		return err
	}
	if fired, _ := time.Parse(time.RFC3339Nano, page.Fired); fired.After(a.fired) { // empty if it never has
		if a.fired = fired; !a.isDue(now) {
			return nil
		}
	}
	// a.fired moves when the book is read next, to the time of whichever daemon was first.
	return book.Fire(ctx, page.Fired, now.Format(time.RFC3339Nano), checkpoint.Encode(request{Scheduled, now}))
}

// isDue reads a schedule that names no zone in UTC, whatever the machine's is.
func (a *alarm) isDue(now time.Time) bool {
	if a.schedule == nil {
		return false
	}
	next := a.schedule.Next(a.fired.UTC())
	return !next.IsZero() && !next.After(now)
}

func (a *alarm) ringIfCold(ctx context.Context) error {
	book, trigger := a.sink.WarmBook(a.cache.Name), Emptied
	if !a.started {
		trigger = OnStart
	}
	owed := checkpoint.Encode(request{trigger, time.Now()})
	// A run that is under way has lost its keys, so it cannot stand for this request.
	err := a.sink.IfEmptied(ctx, a.cache.Name, func() error { return book.Owe(ctx, owed, true) })
	if err == nil && !a.started {
		err = book.Owe(ctx, owed, false)
		a.started = err == nil
	}
	return err
}

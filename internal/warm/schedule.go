package warm

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/await"
	"github.com/cachesync/cachesync/internal/health"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/sink"
)

const (
	dueEvery = 250 * time.Millisecond

	// A run that has failed is tried again after as long as its request is old, within these bounds.
	firstRetry = 2 * time.Second
	lastRetry  = 5 * time.Minute
)

// Schedule makes the runs that the configuration calls for, until the context ends. Every daemon that applies calls it.
func (w *Warmer) Schedule(ctx context.Context, monitor *health.Monitor) error {
	var alarms []*alarm
	for _, cache := range w.Config.Caches {
		if warm := settings(cache); warm.OnStart || warm.Schedule != "" {
			a, err := newAlarm(w.Sink, cache)
			if err != nil {
				return w.Fault(cache, err.Error())
			}
			alarms = append(alarms, a)
		}
	}
	if alarms == nil {
		return nil
	}
	group, ctx := errgroup.WithContext(ctx)
	answer := func(cache *config.Cache) error {
		return monitor.Keep(ctx, "warm "+cache.Name, func(ctx context.Context, job *health.Job) error {
			return pace.Every(ctx, dueEvery, func() error { return w.answer(ctx, monitor, job, cache, alarms) })
		})
	}
	for _, a := range alarms {
		group.Go(func() error { return answer(a.cache) })
	}
	group.Go(func() error { // a schedule fires on time though a run is under way
		return monitor.Keep(ctx, "warm schedule", func(ctx context.Context, job *health.Job) error {
			return pace.Every(ctx, dueEvery, func() error {
				err := ringAll(ctx, alarms)
				if err == nil {
					job.Working()
				}
				return err
			})
		})
	})
	return group.Wait()
}

// answer makes the run that a cache is owed, if its time has come.
func (w *Warmer) answer(ctx context.Context, monitor *health.Monitor, job *health.Job, cache *config.Cache, alarms []*alarm) error {
	d, err := w.debt(ctx, cache.Name)
	if err != nil {
		return err
	}
	if job.Working(); d.Owed == "" || d.Live || d.failed() && time.Since(d.last.Updated) < min(max(d.last.Updated.Sub(d.At), firstRetry), lastRetry) {
		return nil
	}
	// Else a backlog, or a first sweep, would undo the run.
	if err := await.Caches(ctx, w.Source, w.Sink, []*config.Cache{cache}); err != nil {
		return err
	}
	// Whatever made this cache due may have made those before it due too.
	if err := ringAll(ctx, alarms); err != nil {
		return err
	}
	for _, name := range settings(cache).After {
		if first, err := w.debt(ctx, name); err != nil || first.Live || first.Owed != "" && !first.failed() && isScheduled(alarms, name) {
			return err
		}
	}
	o := Options{Trigger: d.Trigger, Shared: w.Broker != nil}
	if d.Trigger == Scheduled {
		o.Since = d.At
	}
	run, err := w.warm(ctx, cache, o, d.Owed)
	switch {
	case errors.Is(err, errAnswered) || ctx.Err() != nil:
	case run.ID == "":
		return err
	case err != nil:
		monitor.Log.Error("warm-up failed", "cache", cache.Name, "trigger", run.Trigger, "keys", run.Keys, "error", err)
	default:
		monitor.Log.Info("warm-up done", "cache", cache.Name, "trigger", run.Trigger, "keys", run.Keys, "loaded", run.Loaded,
			"took", run.Updated.Sub(run.Started).Round(time.Millisecond))
	}
	return nil
}

// debt is what a cache's book says.
type debt struct {
	sink.WarmPage
	request
	last Run
}

func (w *Warmer) debt(ctx context.Context, cache string) (d debt, err error) {
	if d.WarmPage, err = w.Sink.WarmBook(cache).Read(ctx); err != nil {
		return d, err
	}
	if d.request, err = decode[request](d.Owed); err == nil {
		d.last, err = latest(d.WarmPage)
	}
	return d, err
}

// failed reports whether the request has been tried in vain.
func (d debt) failed() bool { return d.last.State == Failed && d.last.Started.After(d.At) }

package warm

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/display"
	"github.com/cachesync/cachesync/internal/fill"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/sink"
)

const (
	recordEvery = 200 * time.Millisecond
	runLife     = 5 * time.Second // how long a dead coordinator keeps others from the cache
)

// errAnswered says that what a run was to do has been done while it waited.
var errAnswered = errors.New("another daemon has made the run")

// Warm makes one run, once no other is live, and returns its record. It returns an error
// unless every key was dealt with.
func (w *Warmer) Warm(ctx context.Context, cache *config.Cache, o Options) (Run, error) {
	return w.warm(ctx, cache, o, "")
}

// warm answers the request that is owed, if one is given.
func (w *Warmer) warm(ctx context.Context, cache *config.Cache, o Options, owed string) (Run, error) {
	c := &coordinator{Warmer: w, Options: o, cache: cache, book: w.Sink.WarmBook(cache.Name), owed: owed}
	if err := c.begin(ctx); err != nil {
		return Run{}, err
	}
	group, running := errgroup.WithContext(source.Sparing(ctx))
	recording, stop := context.WithCancel(running)
	group.Go(func() error {
		defer stop()
		return c.coordinate(running)
	})
	group.Go(func() error { return c.keepRecording(recording) })
	return c.end(ctx, group.Wait())
}

// coordinator sees one run through.
type coordinator struct {
	*Warmer
	Options
	cache *config.Cache
	book  sink.WarmBook
	owed  string
	id    string

	mu  sync.Mutex
	run Run
}

func (c *coordinator) update(change func(*Run)) Run {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.run.Updated = time.Now()
	change(&c.run)
	return c.run
}

func (c *coordinator) begin(ctx context.Context) error {
	c.id = rand.Text()
	return pace.Until(ctx, recordEvery, func() (begun bool, err error) {
		page, err := c.book.Read(ctx)
		switch {
		case err != nil:
			return false, err
		case c.owed != "" && (page.Live || page.Owed != c.owed):
			return false, errAnswered
		case page.Live:
			other, err := latest(page)
			if err == nil && c.Progress != nil {
				c.Progress(other)
			}
			return false, err
		}
		now := time.Now()
		c.run = Run{ID: c.id, Cache: c.cache.Name, Trigger: c.Trigger, By: c.name, State: Running, Started: now, Updated: now, Workers: []Worker{}}
		return c.book.Begin(ctx, c.id, checkpoint.Encode(c.run), runLife)
	})
}

func (c *coordinator) keepRecording(ctx context.Context) error {
	err := pace.Every(ctx, recordEvery, func() error {
		run := c.update(func(*Run) {})
		if c.Progress != nil {
			c.Progress(run)
		}
		return persist(ctx, func() error { return c.book.Record(ctx, c.id, checkpoint.Encode(run), runLife) })
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (c *coordinator) coordinate(ctx context.Context) error {
	if err := persist(ctx, func() error { return fill.Captured(ctx, c.Source, c.Sink, &c.cache.Definition) }); err != nil {
		return err
	}
	p, err := c.plan(ctx, c.cache, &c.Options)
	if err != nil {
		return err
	}
	defer p.close()
	local, ctx := errgroup.WithContext(ctx)
	d := &dispatcher{coordinator: c, plan: p, local: local, settled: Run{Workers: []Worker{}}}
	local.Go(func() error { return d.dispatch(ctx) })
	return local.Wait()
}

func (c *coordinator) end(ctx context.Context, err error) (Run, error) {
	if errors.Is(err, sink.ErrRunOver) {
		err = fmt.Errorf("%w: Redis has lost it, or it stood still and another took its place; run it again", err)
	}
	answered := err == nil || isFull(err) // trying again would keep Redis at the brink
	run := c.update(func(run *Run) {
		if err == nil && run.Failed > 0 {
			err = fmt.Errorf("%s failed: %s", display.Count(run.Failed, "key"), run.Failure)
		}
		switch {
		case err == nil:
			run.State = Done
		case ctx.Err() != nil:
			run.State, answered, err = Interrupted, false, errors.New("interrupted; the next run goes on from here")
		default:
			run.State, run.Error = Failed, err.Error()
		}
	})
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if answered && c.owed != "" { // first, or another daemon would begin
		_ = c.book.Answered(ctx, c.owed) // at worst it is answered again
	}
	if lost := c.book.Record(ctx, c.id, checkpoint.Encode(run), 0); err == nil && errors.Is(lost, sink.ErrRunOver) {
		return c.end(ctx, lost)
	}
	return run, err
}

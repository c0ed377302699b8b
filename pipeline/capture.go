package pipeline

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/cdc"
	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/health"
	"github.com/cachesync/cachesync/internal/pace"
)

const (
	queuedDeliveries = 8

	saveEvery   = time.Second
	saveTimeout = 3 * time.Second // for the last save, when the context has ended
)

// route is what differs between the ways in which captured changes travel.
type route struct {
	store      *checkpoint.Store
	partitions int               // 0 in process
	applied    checkpoint.Record // in process: where Redis's fence stands, which overrules the store

	// carry takes deliveries until their channel is closed. It calls delivered with
	// each mark that it has made durable, along with everything before it.
	carry func(ctx context.Context, term *checkpoint.Term, deliveries <-chan []cdc.Change, delivered func(checkpoint.Checkpoint)) error
}

// capture reads the binlog into a route. It lasts over several attempts.
type capture struct {
	*Pipeline
	ready   func()
	refused string // why the source would not serve the last attempt's checkpoint
}

// run is one attempt. It ends with an error.
func (c *capture) run(ctx context.Context, r route) error {
	defer c.Source.Reconnect()
	start, err := c.start(ctx, r)
	if err != nil {
		return err
	}
	if r.partitions == 0 {
		c.publishHistory(ctx, r.store)
	}
	c.Stats.Capturing.Store(true)
	defer c.Stats.Capturing.Store(false)
	c.ready()

	options := cdc.Options{
		Name: c.Config.Name, MySQL: c.Config.MySQL, Source: c.Source, Server: start.server, Term: start.Term, From: start.Checkpoint,
		Tick: c.tick(), MarkGap: 2 * time.Millisecond, MarkChanges: true,
	}
	if r.partitions > 0 { // there, a mark costs a record and a batch in every partition
		options.Whole, options.MarkGap, options.MarkChanges = true, loneMarkGap/2, false
	}
	saver := &saver{store: r.store, saved: start.Checkpoint}
	deliveries := make(chan []cdc.Change, queuedDeliveries)
	var readErr error
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(deliveries)
		readErr = cdc.Run(groupCtx, options, func(changes []cdc.Change) error {
			c.note(changes, start)
			return send(groupCtx, deliveries, changes)
		})
		return nil // its error waits until what it has read is delivered
	})
	group.Go(func() error {
		if err := r.carry(groupCtx, start.Term, deliveries, saver.delivered); err != nil {
			return err
		}
		return readErr
	})
	group.Go(func() error {
		return pace.Every(groupCtx, saveEvery, func() error { return c.watch(groupCtx, start, saver) })
	})
	err = group.Wait()

	detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
	defer cancel()
	unsaved := errors.Join(saver.save(detached), c.withdrawMove(detached, start, saver))
	if unreadable, ok := errors.AsType[*cdc.UnreadableError](err); ok && unsaved == nil {
		c.refused = unreadable.Reason
		return health.Restart{Reason: unreadable.Reason}
	}
	return err
}

// note counts changes, and remembers the caches whose tables may have been altered.
func (c *capture) note(changes []cdc.Change, start *start) {
	rows := 0
	for i := range changes {
		if changes[i].Kind != cdc.Mark {
			rows++
		}
		if changes[i].Kind == cdc.Resync {
			for _, cache := range changes[i].Scope.Caches {
				start.resynced.Store(cache, struct{}{})
			}
		}
	}
	c.Stats.Captured.Add(int64(rows))
}

// tick returns how often an idle stream must be marked, so that no reader takes it for a dead one.
func (c *capture) tick() time.Duration {
	tick := time.Second
	for _, cache := range c.Config.Caches {
		if cache.MaxStaleness > 0 {
			tick = min(tick, cache.MaxStaleness/4)
		}
	}
	return max(tick, 20*time.Millisecond)
}

// watch saves the checkpoint, and ends the attempt if the term must change.
func (c *capture) watch(ctx context.Context, start *start, saver *saver) error {
	if err := saver.save(ctx); err != nil {
		return err
	}
	if latest, err := saver.store.Latest(ctx); err != nil {
		return err
	} else if latest.Term == nil || latest.Term.Number != start.Term.Number {
		return health.Restart{Reason: checkpoint.ErrSuperseded.Error()}
	}
	if changed, err := c.keyTypesChanged(ctx, start); err != nil {
		return err
	} else if changed {
		return health.Restart{Reason: "the types of a cache's key changed"}
	}
	if c.withdrawMove(ctx, start, saver) != nil || start.move != nil {
		return nil
	}
	switch applied, move, _ := c.askRedis(ctx); { // the workers report a Redis that is down
	case move != nil:
		return health.Restart{Reason: move.Reason}
	case applied > start.Term.Number:
		return health.Restart{Reason: "Redis has applied a newer term"}
	}
	return nil
}

// withdrawMove tells the operator that a move is made, once its term is on its way to the workers.
func (c *capture) withdrawMove(ctx context.Context, start *start, saver *saver) error {
	if start.move == nil || saver.latest.Load() == nil {
		return nil
	}
	err := c.Sink.MoveMade(ctx, *start.move)
	if err == nil {
		start.move = nil
	}
	return err
}

// saver copies the last delivered mark to the store. So saved never passes delivered, which never passes read.
type saver struct {
	store  *checkpoint.Store
	latest atomic.Pointer[checkpoint.Checkpoint]
	saved  checkpoint.Checkpoint
}

func (s *saver) delivered(at checkpoint.Checkpoint) { s.latest.Store(&at) }

func (s *saver) save(ctx context.Context) error {
	at := s.latest.Load()
	if at == nil || at.Position == s.saved.Position && at.FileCreated == s.saved.FileCreated {
		return nil
	}
	err := s.store.Save(ctx, *at)
	if err == nil {
		s.saved = *at
	}
	return err
}

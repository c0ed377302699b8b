package warm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/broker"
	"github.com/cachesync/cachesync/internal/pace"
)

const (
	rangeRows = 1000
	maxOpen   = 32 // ranges that are handed out and not finished
	lookEvery = 15 * time.Millisecond

	// abandonedAfter is when the coordinator stops waiting for workers. A group replaces a dead one sooner.
	abandonedAfter = 30 * time.Second
	produceTimeout = 5 * time.Second

	nextPlace = "next" // the mark that says where per_run has stopped
)

// dispatcher hands out a run's ranges, and follows their marks.
type dispatcher struct {
	*coordinator
	plan  *plan
	local *errgroup.Group // works on the tasks that stay in this process

	partitions int // of the topic of tasks; 0 if it is not being used
	open       []*openTask
	settled    Run       // counts the ranges that are finished
	moved      time.Time // when a mark last changed, or a task was handed out
	total      int64     // keys expected
}

type openTask struct {
	*task
	here   atomic.Bool // this process is working on it
	stored string      // its mark, as last seen
	mark   mark
}

func (d *dispatcher) dispatch(ctx context.Context) (err error) {
	if d.Shared && d.Replay == nil {
		d.partitions, _ = d.Broker.Partitions(ctx, d.Broker.Warm) // without the topic, the tasks stay here
	}
	var at place
	perRun := d.plan.perRun
	if perRun > 0 && !d.Restart {
		if at, err = readMark[place](ctx, d.book, d.plan.version, nextPlace); err != nil {
			return err
		}
	}
	first, window := at.Rows, maxOpen
	if rate := settings(d.cache).Rate; rate > 0 { // so that ranges finish in turn, not all at the end
		window = min(maxOpen, 3+rate/rangeRows)
	}
	if d.total = max(0, d.plan.rows-first); perRun > 0 {
		d.total = min(d.total, perRun)
	}
	var handedOut int64
	more := false
	for {
		if err := d.await(ctx, window-1); err != nil {
			return err
		}
		limit, next := int64(rangeRows), at
		if perRun > 0 {
			limit = min(limit, first+perRun-at.Rows)
		}
		keys, err := d.plan.cut(ctx, &next, int(max(limit, 1))) // past the limit, only to see whether any row is left
		if err != nil {
			return err
		}
		if more = next.Rows > at.Rows; !more || limit == 0 {
			break
		}
		t, err := d.newTask(ctx, at.Ranges, keys)
		if err != nil {
			return err
		}
		d.handOut(ctx, t)
		at, handedOut = next, handedOut+int64(len(t.Keys))
		at.Ranges++
		d.total = max(d.total, handedOut)
	}
	d.total = handedOut
	if err := d.await(ctx, 0); err != nil || perRun == 0 {
		return err
	}
	if d.update(func(run *Run) { run.More = more }); !more {
		at = place{}
	}
	return persist(ctx, func() error { return d.book.Mark(ctx, d.id, d.plan.version, nextPlace, checkpoint.Encode(at)) })
}

func (d *dispatcher) newTask(ctx context.Context, number int64, keys batch) (*task, error) {
	if _, unique := d.plan.cutter.(*walker); !unique || d.cache.Format == config.Opaque {
		seen := make(map[string]bool, len(keys.Keys))
		keys = keys.filter(func(key string) bool {
			first := !seen[key]
			seen[key] = true
			return first
		})
	}
	t := &task{
		Run: d.id, Cache: d.cache.Name, Fingerprint: d.cache.Fingerprint(), Version: d.plan.version,
		Range: number, Rate: settings(d.cache).Rate, batch: keys, At: time.Now(),
	}
	if d.Replay != nil { // a read leaves alone what is there
		t.Fresh = len(keys.Keys)
		return t, nil
	}
	return t, persist(ctx, func() error {
		earlier, err := readMark[mark](ctx, d.book, t.Version, markName(number))
		// Keys in the second half of their life are loaded again, which renews it.
		if earlier.Covered > 0 && earlier.At.After(d.Since) && (d.cache.TTL == 0 || time.Since(earlier.At) < d.cache.TTL/2) {
			t.Fresh, t.At = min(earlier.Covered, len(keys.Keys)), earlier.At
		}
		return err
	})
}

// handOut gives a task to the workers if it can, and else to this process.
func (d *dispatcher) handOut(ctx context.Context, t *task) {
	open := &openTask{task: t}
	d.open, d.moved = append(d.open, open), time.Now()
	if d.partitions > 0 {
		bounded, cancel := context.WithTimeout(ctx, produceTimeout)
		defer cancel()
		err := d.Broker.Produce(bounded, d.Broker.Warm, int(t.Range%int64(d.partitions)), broker.Pack(broker.Record{Value: checkpoint.Encode(t)}))
		if err == nil {
			return
		} else if !broker.IsTooLarge(err) {
			d.partitions = 0
		}
	}
	d.workHere(ctx, open)
}

func (d *dispatcher) workHere(ctx context.Context, t *openTask) {
	if t.here.CompareAndSwap(false, true) {
		d.local.Go(func() error {
			defer t.here.Store(false)
			return d.work(ctx, t.task, d.plan.loader)
		})
	}
}

// await returns once at most so many tasks are open.
func (d *dispatcher) await(ctx context.Context, most int) error {
	for {
		if err := persist(ctx, func() error { return d.look(ctx) }); err != nil || len(d.open) <= most {
			return err
		}
		if time.Since(d.moved) > abandonedAfter {
			// The workers are gone, or the tasks or their marks were lost. Two who work on one task do no harm.
			d.partitions, d.moved = 0, time.Now()
			for _, t := range d.open {
				d.workHere(ctx, t)
			}
		}
		if err := pace.Sleep(ctx, lookEvery); err != nil {
			return err
		}
	}
}

// look reads the marks of the open tasks, and brings the record up to date.
func (d *dispatcher) look(ctx context.Context) (failure error) {
	if err := d.readMarks(ctx); err != nil {
		return err
	}
	d.open = slices.DeleteFunc(d.open, func(t *openTask) bool {
		if t.mark.Finished {
			d.settled.credit(t.mark)
		}
		return t.mark.Finished
	})
	sum := Run{Counts: d.settled.Counts, Workers: slices.Clone(d.settled.Workers)}
	for _, t := range d.open {
		if t.mark.Run != "" {
			sum.credit(t.mark)
		}
		if t.mark.Error != "" {
			if failure = errors.New(t.mark.Error); t.mark.Worker != d.name {
				failure = fmt.Errorf("%s: %w", t.mark.Worker, failure)
			}
			if t.mark.Full {
				failure = fullError{failure}
			}
			failure = finalError{failure}
		}
	}
	d.update(func(run *Run) {
		run.Counts, run.Workers, run.Total, run.Skipped = sum.Counts, sum.Workers, d.total, d.plan.skipped
	})
	return failure
}

func (d *dispatcher) readMarks(ctx context.Context) error {
	if len(d.open) == 0 {
		return nil
	}
	names := make([]string, len(d.open))
	for i, t := range d.open {
		names[i] = markName(t.Range)
	}
	marks, err := d.book.Marks(ctx, d.plan.version, names...)
	for i, stored := range marks {
		if t := d.open[i]; stored != t.stored {
			m, err := decode[mark](stored)
			if err != nil {
				return err
			}
			if t.stored = stored; m.Run == d.id {
				t.mark, d.moved = m, time.Now()
			}
		}
	}
	return err
}

package pipeline

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/cdc"
	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/checkpoint/pebblestore"
	"github.com/cachesync/cachesync/internal/disk"
	"github.com/cachesync/cachesync/internal/health"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/sink"
)

const (
	streamJob = "stream"
	leadLife  = 6 * time.Second // how long a dead or frozen leader keeps a standby waiting
	leadEvery = 500 * time.Millisecond
)

// RunInProcess captures and applies without Kafka until the context ends, or stands
// by while another daemon does. It calls ready once no later commit can be missed.
func (p *Pipeline) RunInProcess(ctx context.Context, ready func()) error {
	capture := &capture{Pipeline: p, ready: ready}
	var store *pebblestore.Store
	defer func() {
		if store != nil {
			detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			defer cancel()
			_ = p.Sink.Resign(detached, streamJob, p.Node) // it lapses anyway
			_ = store.Close()                              // every write was synced
		}
	}()
	// Holding the store shows that a leader with this node's name, which includes the store's, is dead.
	leads := func(ctx context.Context) (yes bool, err error) {
		if store == nil {
			if store, err = pebblestore.Open(p.Config.DataDir, p.Monitor.Log); errors.Is(err, disk.ErrInUse) {
				return false, nil
			} else if err != nil {
				return false, err
			}
		}
		leader, err := p.Sink.Lead(ctx, streamJob, p.Node, leadLife)
		return leader == p.Node, err
	}
	return p.Monitor.Keep(ctx, streamJob, func(ctx context.Context, job *health.Job) error {
		if err := p.standBy(ctx, job, ready, leads); err != nil {
			return err
		}
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error {
			return pace.Every(ctx, 2*leadEvery, func() error {
				yes, err := leads(ctx)
				if err == nil && !yes {
					return health.Restart{Reason: "another daemon has taken over"}
				}
				return err
			})
		})
		group.Go(func() error { return p.Background.Run(ctx) })
		group.Go(func() error { return p.streamInProcess(ctx, job, capture, store.Store) })
		return group.Wait()
	})
}

// standBy returns when this daemon leads.
func (p *Pipeline) standBy(ctx context.Context, job *health.Job, ready func(), leads func(context.Context) (bool, error)) error {
	for first := true; ; first = false {
		if yes, err := leads(ctx); yes || err != nil {
			return err
		}
		if first {
			p.Monitor.Log.Info("standing by: another daemon leads")
		}
		state, err := p.Sink.State(ctx)
		if err != nil {
			return err
		}
		if job.Working(); state.Whole {
			ready()
		}
		if err := pace.Sleep(ctx, leadEvery); err != nil {
			return err
		}
	}
}

func (p *Pipeline) streamInProcess(ctx context.Context, job *health.Job, capture *capture, store *checkpoint.Store) error {
	w, err := p.openWorker(ctx, job, 0)
	if err != nil {
		return err
	}
	defer w.writer.Close()
	p.Stats.Partitions.Store(1)
	defer p.Stats.Partitions.Store(0)

	r := route{store: store}
	if w.fence != nil && w.fence.Mark.Term == w.fence.Term.Number {
		r.applied = checkpoint.Record{Term: w.fence.Term, Checkpoint: w.fence.Mark}
	}
	r.carry = func(ctx context.Context, term *checkpoint.Term, deliveries <-chan []cdc.Change, delivered func(checkpoint.Checkpoint)) error {
		w.findTerm = func(context.Context, uint64) (*checkpoint.Term, error) { return term, nil }
		w.applied = func(progress sink.Progress) { delivered(progress.Mark) }
		return w.run(ctx, func(ctx context.Context) error { return w.drain(ctx, deliveries) })
	}
	return capture.run(ctx, r)
}

// drain feeds the worker until the channel is closed.
func (w *worker) drain(ctx context.Context, deliveries <-chan []cdc.Change) error {
	for {
		var changes []cdc.Change
		var open bool
		select {
		case changes, open = <-deliveries:
		case <-ctx.Done():
			return ctx.Err()
		}
		for i := range changes {
			if err := w.add(ctx, &changes[i]); err != nil {
				return err
			}
		}
		cdc.Spare.Give(changes)
		if len(deliveries) == 0 || w.partition.isFull() {
			if err := w.flush(ctx); err != nil || !open {
				return err
			}
		}
	}
}

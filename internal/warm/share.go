package warm

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/broker"
	"github.com/cachesync/cachesync/internal/health"
)

const fetchWait = broker.LongestWait

// Serve works on the tasks in a share of their topic, until the context ends. An offset is
// committed after its task, so the tasks of a worker that dies go to the next with its partitions.
func (w *Warmer) Serve(ctx context.Context, monitor *health.Monitor, share *broker.Share) error {
	group, ctx := errgroup.WithContext(ctx)
	for partition, offset := range share.Committed {
		c := &consumer{Warmer: w, monitor: monitor, share: share, partition: partition, offset: offset}
		group.Go(func() error { return monitor.Keep(ctx, fmt.Sprintf("warm tasks %d", partition), c.run) })
	}
	<-ctx.Done() // even with no partition, as returning would start a rebalance
	return group.Wait()
}

type consumer struct {
	*Warmer
	monitor   *health.Monitor
	share     *broker.Share
	partition int
	offset    int64 // of the next task; negative if that is not known
}

func (c *consumer) run(ctx context.Context, job *health.Job) (err error) {
	for err == nil {
		from := c.offset
		if from >= 0 {
			_, err = c.Broker.Fetch(ctx, c.Broker.Warm, c.partition, from, fetchWait, func(record broker.Record) error { return c.take(ctx, record) })
		}
		if from < 0 || errors.Is(err, broker.ErrOutOfRange) {
			c.offset, _, err = c.Broker.Offsets(ctx, c.Broker.Warm, c.partition)
		} else if c.offset != from {
			_ = c.share.Commit(map[int]int64{c.partition: c.offset}) // the marks say what is finished; this saves asking them
		}
		if err == nil {
			job.Working()
		}
	}
	return err
}

func (c *consumer) take(ctx context.Context, record broker.Record) error {
	var t task
	err := checkpoint.Decode(record.Value, &t)
	if err == nil && (t.Fresh < 0 || t.Fresh > len(t.Keys) || t.Fields != nil && len(t.Fields) != len(t.Keys)) {
		err = errors.New("it is damaged")
	}
	if err != nil {
		c.monitor.Log.Warn("leaving a warm-up task to its coordinator", "error", err)
	} else if err := c.work(ctx, &t, c.loaderOf(t.Cache)); err != nil {
		return err
	}
	c.offset = record.Offset + 1
	return nil
}

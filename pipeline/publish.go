package pipeline

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cachesync/cachesync/cdc"
	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/checkpoint/kafkastore"
	"github.com/cachesync/cachesync/internal/broker"
	"github.com/cachesync/cachesync/internal/health"
	"github.com/cachesync/cachesync/internal/pace"
)

const (
	smallRound = 128 << 10 // of changes in memory

	// produceFor is how long a request is tried again. After that the capture starts
	// over from its checkpoint, making the topics again if they are gone.
	produceFor = 5 * time.Second
)

// RunCapture reads the binlog into Kafka until the context ends, or stands by while
// another daemon does. It calls ready once no later commit can be missed.
func (p *Pipeline) RunCapture(ctx context.Context, client *broker.Client, ready func()) error {
	capture := &capture{Pipeline: p, ready: ready}
	return p.InGroup(ctx, client, client.CaptureGroup, client.Checkpoints, func(ctx context.Context, share *broker.Share) error {
		return p.Monitor.Keep(ctx, "capture", func(ctx context.Context, job *health.Job) error {
			store := kafkastore.Open(client)
			if _, elected := share.Committed[0]; !elected {
				p.Monitor.Log.Info("standing by: another daemon captures")
				err := pace.Until(ctx, leadEvery, func() (bool, error) {
					latest, err := store.Latest(ctx)
					return latest.Term != nil, err
				})
				if err == nil {
					job.Working()
					ready()
					<-ctx.Done()
				}
				return err
			}
			partitions, err := client.EnsureTopics(ctx)
			if err != nil {
				return err
			}
			carry := func(ctx context.Context, term *checkpoint.Term, deliveries <-chan []cdc.Change, delivered func(checkpoint.Checkpoint)) error {
				return newPublisher(client, term, job).run(ctx, deliveries, delivered)
			}
			return capture.run(ctx, route{store: store, partitions: partitions, carry: carry})
		})
	})
}

// InGroup keeps this daemon in a group, and calls work with each share that it is given.
func (p *Pipeline) InGroup(ctx context.Context, client *broker.Client, group, topic string, work func(context.Context, *broker.Share) error) error {
	member := client.Member(group, topic, p.Node)
	return p.Monitor.Keep(ctx, "group "+group, func(ctx context.Context, job *health.Job) error {
		if _, err := client.EnsureTopics(ctx); err != nil {
			return err
		}
		err := member.Join(ctx, func(ctx context.Context, share *broker.Share) error {
			job.Working()
			return work(ctx, share)
		})
		if errors.Is(err, broker.ErrReplaced) {
			return health.Restart{Reason: "the group took this daemon for dead"}
		}
		return err
	})
}

// publisher writes a term's changes to Kafka in rounds: all that has come meanwhile goes
// to the partitions at once, and the next round starts when each has acknowledged it.
// So no partition has two requests in flight, and none lands out of order.
type publisher struct {
	client  *broker.Client
	job     *health.Job
	watch   cdc.Watch
	outlets *outlets
}

func newPublisher(client *broker.Client, term *checkpoint.Term, job *health.Job) *publisher {
	return &publisher{client: client, job: job, watch: cdc.NewWatch(term), outlets: newOutlets(term.Partitions)}
}

func (p *publisher) run(ctx context.Context, deliveries <-chan []cdc.Change, delivered func(checkpoint.Checkpoint)) error {
	var due <-chan time.Time // of the next mark that goes alone
	var taken [][]cdc.Change
	for open := true; open; {
		var first []cdc.Change
		select {
		case first, open = <-deliveries:
		case <-due:
		}
		taken = append(taken[:0], first)
		for range len(deliveries) {
			taken = append(taken, <-deliveries)
		}
		for _, changes := range taken {
			p.outlets.add(changes)
		}
		next := p.outlets.addMarks(time.Now(), !open)
		if err := p.round(ctx); err != nil {
			return err
		}
		for _, changes := range taken {
			cdc.Spare.Give(changes)
		}
		p.job.Working()
		if mark := p.outlets.marked(); mark != nil {
			delivered(*mark)
		}
		if due = nil; !next.IsZero() {
			due = time.After(time.Until(next))
		}
	}
	return nil
}

func (p *publisher) round(ctx context.Context) error {
	p.sendTogether(ctx)
	failures := make([]error, len(p.outlets.all))
	var round sync.WaitGroup
	for i := range p.outlets.all {
		if len(p.outlets.all[i].parcels) > 0 {
			round.Go(func() { failures[i] = p.flush(ctx, i) })
		}
	}
	round.Wait()
	return cmp.Or(failures...)
}

// sendTogether tries a small round once, in one request to each broker, and leaves what fails in the outlets. Requests
// are most of what such a round costs: with one for each partition, a stream that fell behind would gain nothing by it.
func (p *publisher) sendTogether(ctx context.Context) {
	size := 0
	for i := range p.outlets.all {
		for n := range p.outlets.all[i].parcels {
			size += p.outlets.all[i].parcels[n].size
		}
	}
	if size > smallRound {
		return
	}
	var all []broker.Sending
	for i := range p.outlets.all {
		if parcels := p.outlets.all[i].parcels; len(parcels) > 0 { // there is one, as it is not full
			all = append(all, broker.Sending{Partition: i, Batch: parcels[0].batch()})
		}
	}
	p.client.ProduceAll(ctx, p.client.Changes, all)
	for _, sent := range all {
		if sent.Err == nil {
			p.outlets.all[sent.Partition].empty()
		}
	}
}

func (p *publisher) flush(ctx context.Context, partition int) error {
	o := &p.outlets.all[partition]
	defer o.empty()
	for i := range o.parcels {
		if err := p.produce(ctx, partition, &o.parcels[i]); err != nil {
			return err
		}
	}
	return nil
}

// produce writes a parcel, making do with less if it is over the broker's limit.
func (p *publisher) produce(ctx context.Context, partition int, parcel *parcel) error {
	queue, batch, giveUp := parcel.queue, parcel.batch(), time.Now().Add(produceFor)
	err := pace.Until(ctx, 200*time.Millisecond, func() (bool, error) {
		err := p.client.Produce(ctx, p.client.Changes, partition, batch)
		if err == nil || broker.IsTooLarge(err) || time.Now().After(giveUp) {
			return true, err
		}
		return false, nil
	})
	if !broker.IsTooLarge(err) {
		return err
	}
	if middle := len(queue) / 2; middle > 0 {
		if err := p.produce(ctx, partition, parcelOf(queue[:middle])); err != nil {
			return err
		}
		return p.produce(ctx, partition, parcelOf(queue[middle:]))
	}
	smaller := *queue[0].change
	switch smaller.Kind {
	case cdc.Row, cdc.Partial:
		smaller.Shrink(p.watch.IsKey(smaller.Image().Shape.Table))
	case cdc.Oversize, cdc.Notice:
		scope := &cdc.Scope{Reason: "a row's key columns are over the broker's size limit"}
		for _, cache := range p.watch.Caches(smaller.Image().Shape.Table) {
			scope.Caches = append(scope.Caches, cache.Name)
		}
		smaller = cdc.Change{Kind: cdc.Resync, Place: smaller.Place, Scope: scope}
	case cdc.Mark, cdc.Resync:
		return errors.Join(err, errors.New("raise the topic's max.message.bytes"))
	}
	queue[0].change = &smaller
	return p.produce(ctx, partition, parcelOf(queue))
}

package pipeline

import (
	"slices"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/cachesync/cachesync/cdc"
	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/schema"
)

// loneMarkGap is how long a partition's mark waits for a change to travel with. By itself
// it costs a produce, a fetch and a batch in Redis, and that in every partition at once.
const loneMarkGap = 20 * time.Millisecond

// outlets decides what each partition is sent, and in which order. It does no I/O.
type outlets struct {
	all     []outlet
	numbers []int // of the partitions, for the balancer
	keys    schema.Arena
}

// outlet is one partition's queue.
type outlet struct {
	queue []outgoing
	last  checkpoint.Place // of the last record that was queued

	owed     *cdc.Change            // the latest mark, until it is queued
	mark     *checkpoint.Checkpoint // the last one that was
	markedAt time.Time
}

type outgoing struct {
	change  *cdc.Change
	key     []byte
	follows checkpoint.Place
}

func newOutlets(partitions int) *outlets {
	o := &outlets{all: make([]outlet, partitions)}
	for i := range partitions {
		o.numbers = append(o.numbers, i)
	}
	return o
}

// add gives each change to its partition. The queues point into changes until they are sent.
func (o *outlets) add(changes []cdc.Change) {
	for i := range changes {
		c, concerned, key := &changes[i], o.all, []byte(nil)
		if c.Kind == cdc.Mark {
			c = new(*c) // it may be held for longer than the others
		} else if c.Scope == nil { // else it may concern rows of any partition
			key = o.keys.Keep(appendKey(o.keys.Room(), c.Image()))
			n := kafka.Murmur2Balancer{}.Balance(kafka.Message{Key: key}, o.numbers...)
			concerned = concerned[n : n+1]
		}
		for n := range concerned {
			concerned[n].add(c, key)
		}
	}
}

func (o *outlet) add(c *cdc.Change, key []byte) {
	if c.Follows != (checkpoint.Place{}) {
		o.last = c.Follows
	}
	if c.Kind == cdc.Mark {
		o.owed = c
		return
	}
	o.queueMark()
	o.queue, o.last = append(o.queue, outgoing{c, key, o.last}), c.Place
}

func (o *outlet) empty() {
	clear(o.queue)
	o.queue = o.queue[:0]
}

func (o *outlet) queueMark() {
	if o.owed != nil {
		o.queue, o.last = append(o.queue, outgoing{o.owed, nil, o.last}), o.owed.Place
		o.owed, o.mark, o.markedAt = nil, o.owed.Mark, time.Now()
	}
}

// addMarks queues the marks that have company or are due, or all. It returns when the next is due, or the zero time.
func (o *outlets) addMarks(now time.Time, all bool) (next time.Time) {
	for i := range o.all {
		switch one, due := &o.all[i], o.all[i].markedAt.Add(loneMarkGap); {
		case all || len(one.queue) > 0 || !due.After(now):
			one.queueMark()
		case one.owed != nil && (next.IsZero() || due.Before(next)):
			next = due
		}
	}
	return next
}

// marked returns the latest mark that every partition has been given or has passed, or nil.
// A capture that starts from it follows on from every partition's last record.
func (o *outlets) marked() *checkpoint.Checkpoint {
	if slices.ContainsFunc(o.all, func(one outlet) bool { return one.mark == nil }) {
		return nil
	}
	return slices.MinFunc(o.all, func(a, b outlet) int { return a.mark.Place().Compare(b.mark.Place()) }).mark
}

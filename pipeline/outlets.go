package pipeline

import (
	"slices"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/cachesync/cachesync/cdc"
	"github.com/cachesync/cachesync/checkpoint"
)

// loneMarkGap is how long a partition's mark waits for a change to travel with. By itself
// it costs a produce, a fetch and a batch in Redis, and that in every partition at once.
const loneMarkGap = 20 * time.Millisecond

// outlets decides what each partition is sent, and in which order. It does no I/O.
type outlets struct {
	all     []outlet
	numbers []int // of the partitions, for the balancer
	encoder encoder
}

// outlet is what one partition is sent next.
type outlet struct {
	encoder *encoder
	parcels []parcel
	last    checkpoint.Place // of the last record that was queued

	owed     *cdc.Change            // the latest mark, until it is queued
	mark     *checkpoint.Checkpoint // the last one that was
	markedAt time.Time
}

func newOutlets(partitions int) *outlets {
	o := &outlets{all: make([]outlet, partitions)}
	for i := range partitions {
		o.numbers, o.all[i].encoder = append(o.numbers, i), &o.encoder
	}
	return o
}

// add gives each change to its partition. The parcels point into changes until they are sent.
func (o *outlets) add(changes []cdc.Change) {
	o.encoder.begin(time.Now())
	room := make([]byte, 0, 128)
	for i := range changes {
		c, concerned := &changes[i], o.all
		key := keyOf(room, c)
		if key != nil {
			n := kafka.Murmur2Balancer{}.Balance(kafka.Message{Key: key}, o.numbers...)
			concerned, room = concerned[n:n+1], key[:0]
		} else if c.Kind == cdc.Mark {
			c = new(*c) // it may be held for longer than the others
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
	o.queue(c, key)
}

func (o *outlet) queue(c *cdc.Change, key []byte) {
	if n := len(o.parcels); n == 0 || o.parcels[n-1].size+c.Size() > parcelBytes {
		o.parcels = append(o.parcels, parcel{queue: spareQueues.Take()})
	}
	o.parcels[len(o.parcels)-1].add(o.encoder, outgoing{c, o.last}, key)
	o.last = c.Place
}

func (o *outlet) queueMark() {
	if o.owed != nil {
		o.queue(o.owed, nil)
		o.owed, o.mark, o.markedAt = nil, o.owed.Mark, time.Now()
	}
}

func (o *outlet) empty() {
	for i := range o.parcels {
		spareQueues.Give(o.parcels[i].queue)
	}
	clear(o.parcels)
	o.parcels = o.parcels[:0]
}

// addMarks queues the marks that have company or are due, or all. It returns when the next is due, or the zero time.
func (o *outlets) addMarks(now time.Time, all bool) (next time.Time) {
	for i := range o.all {
		switch one, due := &o.all[i], o.all[i].markedAt.Add(loneMarkGap); {
		case all || len(one.parcels) > 0 || !due.After(now):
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

package pipeline

import (
	"time"

	"github.com/cachesync/cachesync/cdc"
	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/broker"
	"github.com/cachesync/cachesync/internal/spare"
)

// parcelBytes is of changes in memory. Compressed, they are well under the brokers' default limit.
const parcelBytes = 900 << 10

var spareQueues spare.Slices[outgoing]

// parcel is the records of one partition that go in one request.
//
// Each is encoded as it is added, in the order in which the changes lie in memory.
// Partition by partition, half of the time would go to waiting for that memory.
type parcel struct {
	queue  []outgoing // kept for a broker that wants less at once
	size   int
	packer broker.Packer
	packed broker.Batch
}

type outgoing struct {
	change  *cdc.Change
	follows checkpoint.Place
}

func (p *parcel) add(e *encoder, next outgoing, key []byte) {
	record := e.encode(next.change, key, next.follows)
	p.packer.Add(&record)
	p.queue, p.size = append(p.queue, next), p.size+next.change.Size()
}

// batch ends the adding.
func (p *parcel) batch() broker.Batch {
	if p.packed == nil {
		p.packed = p.packer.Finish()
	}
	return p.packed
}

// parcelOf packs part of a queue again.
func parcelOf(queue []outgoing) *parcel {
	p, e := new(parcel), new(encoder)
	e.begin(time.Now())
	for _, next := range queue {
		p.add(e, next, keyOf(nil, next.change))
	}
	return p
}

// keyOf returns a record's key, in room's memory. It is nil for one that may concern rows of any partition.
func keyOf(room []byte, c *cdc.Change) []byte {
	if c.Kind == cdc.Mark || c.Scope != nil {
		return nil
	}
	return appendKey(room, c.Image())
}

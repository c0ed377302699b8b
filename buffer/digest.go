package buffer

import (
	"encoding/binary"
	"errors"
	"maps"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cachesync/cachesync/filters"
)

// digests holds a Bloom filter of each segment's keys, at two bytes a write. Without them a
// new key would cost a seek in every segment, and a backlog would slow down as it grew.
type digests struct {
	mu        sync.RWMutex
	bySegment map[uint64]*filters.Table
}

var digestLayout = sync.OnceValue(func() filters.Layout { return filters.NewLayout(filters.Bloom, 0.001, 1<<segmentBits, 0) })

func loadDigests(db *pebble.DB) (*digests, error) {
	d := &digests{bySegment: map[uint64]*filters.Table{}}
	it, err := db.NewIter(&pebble.IterOptions{LowerBound: []byte{keyRecord}, UpperBound: []byte{keyRecord + 1}})
	if err != nil {
		return nil, err
	}
	for more := it.First(); more; more = it.Next() {
		d.add(binary.BigEndian.Uint64(it.Key()[1:]), binary.BigEndian.Uint64(it.Key()[9:]))
	}
	return d, errors.Join(it.Error(), it.Close())
}

// add comes before the record is committed.
func (d *digests) add(segment, hash uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.bySegment[segment] == nil {
		d.bySegment[segment] = filters.NewTable(digestLayout())
	}
	d.bySegment[segment].Add(filters.Hash(hash))
}

// mayHold is true for a segment that is trimmed, which an older history can still read.
func (d *digests) mayHold(segment, hash uint64) bool {
	d.mu.RLock()
	defer d.mu.RUnlock()
	digest := d.bySegment[segment]
	return digest == nil || digest.MayHold(filters.Hash(hash))
}

func (d *digests) dropBefore(segment uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.bySegment, func(old uint64, _ *filters.Table) bool { return old < segment })
}

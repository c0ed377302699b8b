package filters

import "slices"

// Table is a whole filter in memory, as a build gathers it.
type Table struct {
	Layout Layout
	Shards [][]byte
}

// NewTable returns a complete filter of no keys.
func NewTable(l Layout) *Table {
	t := &Table{Layout: l, Shards: make([][]byte, l.Shards())}
	for i := range t.Shards {
		shard := make([]byte, l.ShardSize(i))
		shard[StateAt] = Merged
		for at := HeaderSize; at < len(shard); at += l.BlockSize() {
			shard[at] = Complete
		}
		t.Shards[i] = shard
	}
	return t
}

func (t *Table) block(spot Spot) []byte {
	return t.Shards[spot.Shard][spot.Offset:][:t.Layout.BlockSize()]
}

// Add adds a key.
func (t *Table) Add(h Hash) {
	spot := t.Layout.Locate(h)
	switch block := t.block(spot); {
	case t.Layout.Kind == Bloom:
		t.Layout.bloomAdd(block, spot)
	case block[0] != Overflowed && !t.Layout.cuckooAdd(block, spot):
		block[0] = Overflowed
		t.Shards[spot.Shard][OverflowedAt]++
	}
}

// MayHold is true for every key that was added, and for a few others.
func (t *Table) MayHold(h Hash) bool {
	spot := t.Layout.Locate(h)
	return !t.Layout.Denies(t.block(spot), spot)
}

// Measure estimates, from some whole shards, how many keys the filter holds and what
// share of other keys it lets through. open counts the blocks, in all shards, that let every key through.
//
// Keys spread evenly, so one shard tells within a percent. No counter is kept, as it
// would count a replayed add twice.
func (l Layout) Measure(shards [][]byte, open int) (keys uint64, errorRate float64) {
	measure := l.bloomMeasure
	if l.Kind == Cuckoo {
		measure = l.cuckooMeasure
	}
	var blocks, keySum, rateSum float64
	for _, shard := range shards {
		for block := range slices.Chunk(shard[HeaderSize:], l.BlockSize()) {
			blockKeys, blockRate := measure(block)
			blocks, keySum, rateSum = blocks+1, keySum+blockKeys, rateSum+blockRate
		}
	}
	if blocks == 0 {
		return 0, 1
	}
	share := float64(open) / float64(l.Blocks)
	return uint64(keySum/blocks*float64(l.Blocks) + 0.5), share + (1-share)*rateSum/blocks
}

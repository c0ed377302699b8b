package filters

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/zeebo/xxh3"
	"pgregory.net/rapid"
)

var kinds = []Kind{Bloom, Cuckoo}

func drawLayout(t *rapid.T, mostBlocks int) Layout {
	l := Layout{Kind: rapid.SampledFrom(kinds).Draw(t, "kind"), Blocks: rapid.IntRange(1, mostBlocks).Draw(t, "blocks"), Seed: rapid.Uint64().Draw(t, "seed")}
	l.Bits = rapid.IntRange(l.bitsRange()).Draw(t, "bits")
	return l
}

func TestAnAddedKeyIsNeverDeniedHoweverFullTheFilter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		table := NewTable(drawLayout(t, 3))
		keys := make([]Hash, rapid.IntRange(1, 800).Draw(t, "keys"))
		distinct := rapid.IntRange(1, len(keys)).Draw(t, "distinct")
		for i := range keys {
			keys[i] = Hash(i % distinct)
			table.Add(keys[i])
		}
		if i := slices.IndexFunc(keys, func(h Hash) bool { return !table.MayHold(h) }); i >= 0 {
			t.Fatalf("%+v denies key %d", table.Layout, i)
		}
	})
}

func TestBlocksLieInsideTheirShards(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l, size := drawLayout(t, 100_000), 0
		for shard := range l.Shards() {
			size += l.ShardSize(shard)
		}
		spot := l.Locate(Hash(rapid.Uint64().Draw(t, "hash")))
		if !l.Valid() || size != l.Size() || l.ShardSize(0) >= 64<<10-16 ||
			spot.Shard >= l.Shards() || spot.Offset < HeaderSize || spot.Offset+l.BlockSize() > l.ShardSize(spot.Shard) {
			t.Fatalf("%+v has %d bytes and the spot %+v", l, size, spot)
		}
	})
}

func TestOnlyACompleteBlockDenies(t *testing.T) {
	for _, kind := range kinds {
		l := NewLayout(kind, 0.001, 100, 0)
		spot := l.Locate(1)
		empty := NewTable(l).block(spot)
		if !l.Denies(empty, spot) {
			t.Errorf("an empty %s filter lets a key through", kind)
		}
		for _, block := range [][]byte{nil, empty[:len(empty)-1], make([]byte, len(empty)), append([]byte{Overflowed}, empty[1:]...)} {
			if l.Denies(block, spot) {
				t.Errorf("%s: %x denies", kind, block)
			}
		}
	}
}

func TestAtCapacityTheErrorRateHoldsAndIsMeasured(t *testing.T) {
	const keys, probes = 20_000, 100_000
	for _, kind := range kinds {
		for _, rate := range []float64{0.25, 0.01, 0.001} {
			table := NewTable(NewLayout(kind, rate, keys, 7))
			for i := range keys {
				table.Add(HashOf(fmt.Sprint("user:", i)))
			}
			passed, overflowed := 0.0, 0
			for i := range probes {
				if table.MayHold(Hash(i)) {
					passed++
				}
			}
			for _, shard := range table.Shards {
				overflowed += int(shard[OverflowedAt])
			}
			held, estimate := table.Layout.Measure(table.Shards[:1], overflowed)
			bits, noise := 8*float64(table.Layout.Size())/keys, 3*math.Sqrt(rate/probes)
			t.Logf("%s at %g: %.1f bits a key, %g passed, estimated %g and %d keys", kind, rate, bits, passed/probes, estimate, held)
			if passed/probes > rate+noise || math.Abs(estimate-passed/probes) > noise+rate/20 || math.Abs(float64(held)/keys-1) > 0.02 {
				t.Error("that is off")
			}
			if rate == 0.001 && bits > 18 {
				t.Error("that is too large")
			}
		}
	}
}

// Filters in Redis outlive the program that built them.
func TestTheStoredFormatDoesNotChange(t *testing.T) {
	for kind, want := range map[Kind]uint64{Bloom: 0xf611713c1f3f6373, Cuckoo: 0x43dc16659c0c50f1} {
		table := NewTable(Layout{Kind: kind, Blocks: 3, Bits: 9, Seed: 5})
		for i := range 100 {
			table.Add(HashOf(fmt.Sprint("user:", i)))
		}
		if got := xxh3.Hash(table.Shards[0]); got != want {
			t.Errorf("the %s shard hashes to %#x", kind, got)
		}
	}
}

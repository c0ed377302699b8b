// Package filters holds Bloom and cuckoo filters as pure layouts: where a key goes,
// and what the bytes there mean. It does no I/O.
//
// A filter is a row of blocks, cut into shards. All that it knows of a key lies in
// one block, so a lookup reads one short range, and reads it atomically.
//
//	shard: state, number of overflowed blocks, block, block, ...
//	block: flag, bits or fingerprints
//
// Zero bytes mean "not built" at both levels. So a shard that was lost, and then
// made again by an add, denies nothing.
package filters

import (
	"math"
	"math/bits"

	"github.com/zeebo/xxh3"
)

// Kind is a kind of filter.
type Kind string

// The kinds.
const (
	Bloom  Kind = "bloom"
	Cuckoo Kind = "cuckoo"
)

// A shard's header.
const (
	StateAt      = 0
	OverflowedAt = 1
	HeaderSize   = 2
)

// The states of a shard.
const (
	Begun  = 1 // it has every key that was added to it
	Merged = 2 // and the table's keys too
)

// The flags of a block.
const (
	Complete   = 1
	Overflowed = 2 // a cuckoo block that had no room for a key
)

// shardRoom keeps a shard, with Redis's own header, inside an allocation of 64 KiB.
const shardRoom = 64<<10 - 64

// Layout is a filter's geometry. Its JSON form is stored.
type Layout struct {
	Kind     Kind   `json:"kind"`
	Capacity uint64 `json:"capacity"` // the keys at which it reaches its error rate
	Blocks   int    `json:"blocks"`
	Bits     int    `json:"bits"` // that a key sets (Bloom), or of a fingerprint (cuckoo)
	Seed     uint64 `json:"seed"`
}

// NewLayout returns the layout that holds capacity keys at an error rate of 1e-6 to 0.25.
func NewLayout(kind Kind, errorRate float64, capacity, seed uint64) Layout {
	l := Layout{Kind: kind, Capacity: capacity, Seed: seed}
	perBlock := map[int]float64{}
	most := 0.0
	least, greatest := l.bitsRange()
	for l.Bits = least; l.Bits <= greatest; l.Bits++ {
		perBlock[l.Bits] = l.keysPerBlock(errorRate)
		most = max(most, perBlock[l.Bits])
	}
	// The optimum is flat, and each bit that a key sets costs Redis time.
	for l.Bits = least; perBlock[l.Bits] < 0.98*most; {
		l.Bits++
	}
	l.Blocks = max(1, int(math.Ceil(float64(capacity)/perBlock[l.Bits])))
	return l
}

func (l Layout) bitsRange() (least, greatest int) {
	if l.Kind == Cuckoo {
		return 8, 25 // fewer give too few second buckets; more do not fit a read of four bytes
	}
	return 1, 20
}

// Valid reports whether a stored layout is one that this package could have made.
func (l Layout) Valid() bool {
	least, greatest := l.bitsRange()
	return (l.Kind == Bloom || l.Kind == Cuckoo) && l.Blocks > 0 && least <= l.Bits && l.Bits <= greatest
}

// keysPerBlock finds the mean load at which blocks, whose own loads vary, reach an error rate.
func (l Layout) keysPerBlock(errorRate float64) float64 {
	const margin = 0.93 // for what the formulas leave out
	low, high := 0.0, float64(8*l.BlockSize())
	for range 16 {
		mean, rate := (low+high)/2, 0.0
		spread := 8*math.Sqrt(mean) + 8
		step := math.Ceil(math.Sqrt(mean) / 8)
		for n := math.Floor(max(0, mean-spread)); n < mean+spread; n += step {
			logFactorial, _ := math.Lgamma(n + 1)
			rate += step * math.Exp(n*math.Log(mean)-mean-logFactorial) * l.errorAt(n)
		}
		if rate <= margin*errorRate {
			low = mean
		} else {
			high = mean
		}
	}
	return low
}

// errorAt is the error rate of a block that holds so many keys.
func (l Layout) errorAt(keys float64) float64 {
	if l.Kind == Bloom {
		return math.Pow(-math.Expm1(-keys*float64(l.Bits)/bloomBits), float64(l.Bits))
	}
	if keys > cuckooLoad*float64(l.Buckets()*BucketSlots) {
		return 1
	}
	return l.collisions(keys)
}

// BlockSize is in bytes. A cuckoo block is larger, since it fails when chance gives it too many keys.
func (l Layout) BlockSize() int {
	if l.Kind == Cuckoo {
		return cuckooBlock
	}
	return bloomBlock
}

func (l Layout) blocksPerShard() int { return shardRoom / l.BlockSize() }

// Shards is their number.
func (l Layout) Shards() int { return (l.Blocks-1)/l.blocksPerShard() + 1 }

// ShardSize is in bytes.
func (l Layout) ShardSize(shard int) int {
	return HeaderSize + min(l.blocksPerShard(), l.Blocks-shard*l.blocksPerShard())*l.BlockSize()
}

// Size is that of all shards, in bytes.
func (l Layout) Size() int { return l.Shards()*HeaderSize + l.Blocks*l.BlockSize() }

// Hash is all that any filter needs to know of a key.
type Hash uint64

// HashOf hashes a key.
func HashOf(key string) Hash { return Hash(xxh3.HashString(key)) }

// Spot is a key's block.
type Spot struct {
	Shard  int
	Offset int // in bytes
	dice   dice
}

// Locate finds a key's block.
func (l Layout) Locate(h Hash) Spot {
	d := dice(uint64(h) ^ l.Seed)
	block := d.roll(l.Blocks)
	return Spot{Shard: block / l.blocksPerShard(), Offset: HeaderSize + block%l.blocksPerShard()*l.BlockSize(), dice: d}
}

// dice is SplitMix64. What it rolls decides where stored bits lie, so it never changes.
type dice uint64

func (d *dice) roll(sides int) int {
	*d += 0x9e3779b97f4a7c15
	z := uint64(*d)
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	n, _ := bits.Mul64(z^z>>31, uint64(sides))
	return int(n)
}

// Denies reports whether a block, as read from a spot, shows that its key was never
// added. One that is missing, short, half built or overflowed does not.
func (l Layout) Denies(block []byte, spot Spot) bool {
	switch {
	case len(block) != l.BlockSize() || block[0] != Complete:
		return false
	case l.Kind == Bloom:
		return !l.bloomHas(block, spot)
	}
	return !l.cuckooHas(block, spot)
}

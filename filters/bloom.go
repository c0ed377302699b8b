package filters

import (
	"iter"
	"math"
	"math/bits"
)

const (
	bloomBlock = 128
	bloomBits  = 8 * (bloomBlock - 1)
)

// BitsOf yields the bits that a key sets in its Bloom block, numbered as Redis does: from the high bit of the flag.
func (l Layout) BitsOf(spot Spot) iter.Seq[int] {
	return func(yield func(int) bool) {
		d := spot.dice
		for range l.Bits {
			if !yield(8 + d.roll(bloomBits)) {
				return
			}
		}
	}
}

func (l Layout) bloomHas(block []byte, spot Spot) bool {
	for bit := range l.BitsOf(spot) {
		if block[bit/8]&(0x80>>(bit%8)) == 0 {
			return false
		}
	}
	return true
}

func (l Layout) bloomAdd(block []byte, spot Spot) {
	for bit := range l.BitsOf(spot) {
		block[bit/8] |= 0x80 >> (bit % 8)
	}
}

func (l Layout) bloomMeasure(block []byte) (keys, errorRate float64) {
	set := 0
	for _, b := range block[1:] {
		set += bits.OnesCount8(b)
	}
	share := float64(min(set, bloomBits-1)) / bloomBits // a full block could hold any number
	return math.Log1p(-share) / math.Log1p(-1.0/bloomBits) / float64(l.Bits), math.Pow(share, float64(l.Bits))
}

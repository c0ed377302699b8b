package filters

import "encoding/binary"

// A cuckoo block is a small cuckoo filter of its own. After the flag come buckets of
// slots, each Bits wide with the high bit first, and 0 when empty. It is a multiset:
// a key that is added twice must be removed twice.
//
// Redis changes blocks in place, so package sink has the same moves in Lua.
const (
	cuckooBlock = 512
	cuckooLoad  = 0.94 // of its slots, up to which a block all but surely finds room

	BucketSlots = 4
	MaxKicks    = 250
)

// Buckets is their number in a cuckoo block. It is even, and leaves three bytes, so that any slot can be read as four.
func (l Layout) Buckets() int { return 8 * (cuckooBlock - 1 - 3) / (BucketSlots * l.Bits) &^ 1 }

// Fingerprint returns what stands for a key in its cuckoo block, and the first of its two buckets.
func (l Layout) Fingerprint(spot Spot) (fingerprint uint32, bucket int) {
	return uint32(1 + spot.dice.roll(1<<l.Bits-1)), spot.dice.roll(l.Buckets())
}

// otherBucket leads from either of a fingerprint's buckets to the other. One is odd and one even, so they differ.
func (l Layout) otherBucket(fingerprint uint32, bucket int) int {
	return (2*int(fingerprint) + 1 + l.Buckets() - bucket) % l.Buckets()
}

// window returns the four bytes that hold a slot, and how far from their low end it lies.
func (l Layout) window(block []byte, slot int) (word []byte, shift int) {
	bit := 8 + slot*l.Bits
	return block[bit/8:], 32 - l.Bits - bit%8
}

func (l Layout) read(block []byte, slot int) uint32 {
	word, shift := l.window(block, slot)
	return binary.BigEndian.Uint32(word) >> shift & (1<<l.Bits - 1)
}

func (l Layout) swap(block []byte, slot int, fingerprint uint32) uint32 {
	old := l.read(block, slot)
	word, shift := l.window(block, slot)
	binary.BigEndian.PutUint32(word, binary.BigEndian.Uint32(word)^(old^fingerprint)<<shift)
	return old
}

// find returns a slot that holds want in either bucket of a fingerprint, or -1.
func (l Layout) find(block []byte, fingerprint uint32, bucket int, want uint32) int {
	for range 2 {
		for slot := bucket * BucketSlots; slot < (bucket+1)*BucketSlots; slot++ {
			if l.read(block, slot) == want {
				return slot
			}
		}
		bucket = l.otherBucket(fingerprint, bucket)
	}
	return -1
}

func (l Layout) cuckooHas(block []byte, spot Spot) bool {
	fingerprint, bucket := l.Fingerprint(spot)
	return l.find(block, fingerprint, bucket, fingerprint) >= 0
}

// cuckooAdd reports false if some fingerprint was left without a slot.
func (l Layout) cuckooAdd(block []byte, spot Spot) bool {
	fingerprint, bucket := l.Fingerprint(spot)
	for range MaxKicks {
		if slot := l.find(block, fingerprint, bucket, 0); slot >= 0 {
			l.swap(block, slot, fingerprint)
			return true
		}
		fingerprint = l.swap(block, bucket*BucketSlots+spot.dice.roll(BucketSlots), fingerprint)
		bucket = l.otherBucket(fingerprint, bucket)
	}
	return false
}

// collisions is the chance that one of a block's keys has another's fingerprint and buckets.
func (l Layout) collisions(keys float64) float64 {
	return 2 * keys / float64(l.Buckets()) / float64(int(1)<<l.Bits-1)
}

func (l Layout) cuckooMeasure(block []byte) (keys, errorRate float64) {
	for slot := range l.Buckets() * BucketSlots {
		if l.read(block, slot) != 0 {
			keys++
		}
	}
	return keys, l.collisions(keys)
}

package rows

import (
	"time"

	"github.com/cachesync/cachesync/schema"
)

// fraction is the number of digits after the point of a time's seconds. They are
// stored after the rest, big-endian, two to a byte.
type fraction int

const maxFraction = 6

func (f fraction) size() int { return int(f+1) / 2 }

func (f fraction) appendTo(dst []byte, stored uint64) []byte {
	if f == 0 {
		return dst
	}
	if f%2 == 1 {
		stored /= 10
	}
	return appendPadded(append(dst, '.'), stored, int(f))
}

func renderDate(dst, value []byte) ([]byte, bool) {
	n := littleEndian(value)
	return append(appendDate(append(dst, '"'), n>>9, n>>5&15, n&31), '"'), true
}

func (f fraction) renderDateTime(dst, value []byte) ([]byte, bool) {
	dst = appendPackedDateTime(append(dst, '"'), schema.BigEndian(value[:5])&^(1<<39))
	return append(f.appendTo(dst, schema.BigEndian(value[5:])), '"'), true
}

// renderTime reads the whole value as one biased number: a negative time's
// fraction borrows from its seconds.
func (f fraction) renderTime(dst, value []byte) ([]byte, bool) {
	n := int64(schema.BigEndian(value)) - 1<<(8*len(value)-1)
	return append(f.appendTime(append(dst, '"'), n), '"'), true
}

func (f fraction) appendTime(dst []byte, packed int64) []byte {
	n := uint64(packed)
	if packed < 0 {
		dst, n = append(dst, '-'), -n
	}
	fractionBits := 8 * f.size()
	clock := n >> fractionBits
	hours := clock >> 12 & 1023
	if hours >= 100 {
		dst = append(dst, '0'+byte(hours/100%10))
	}
	return f.appendTo(appendClock(dst, hours, clock>>6&63, clock&63), n&(1<<fractionBits-1))
}

func (f fraction) renderTimestamp(dst, value []byte) ([]byte, bool) {
	seconds, stored := schema.BigEndian(value[:4]), schema.BigEndian(value[4:])
	dst = append(dst, '"')
	if seconds == 0 && stored == 0 {
		dst = appendDate(dst, 0, 0, 0)
	} else {
		year, month, day := time.Unix(int64(seconds), 0).UTC().Date()
		dst = appendDate(dst, uint64(year), uint64(month), uint64(day))
	}
	dst = appendClock(append(dst, 'T'), seconds/3600%24, seconds/60%60, seconds%60)
	return append(f.appendTo(dst, stored), 'Z', '"'), true
}

// appendPackedDateTime takes 17 bits of year*13+month, then 5, 5, 6 and 6 of day to second.
func appendPackedDateTime(dst []byte, n uint64) []byte {
	return appendClock(append(appendPackedDate(dst, n), ' '), n>>12&31, n>>6&63, n&63)
}

func appendPackedDate(dst []byte, n uint64) []byte {
	return appendDate(dst, n>>22/13, n>>22%13, n>>17&31)
}

func appendDate(dst []byte, year, month, day uint64) []byte {
	dst = appendPair(appendPair(dst, year/100), year)
	return appendPair(append(appendPair(append(dst, '-'), month), '-'), day)
}

func appendClock(dst []byte, hour, minute, second uint64) []byte {
	return appendPair(append(appendPair(append(appendPair(dst, hour), ':'), minute), ':'), second)
}

// appendPair appends the last two digits of n.
func appendPair(dst []byte, n uint64) []byte {
	pair := byte(n % 100)
	return append(dst, '0'+pair/10, '0'+pair%10)
}

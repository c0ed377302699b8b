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
	c, y, m, d := pairOf(year/100), pairOf(year), pairOf(month), pairOf(day)
	return append(dst, c[0], c[1], y[0], y[1], '-', m[0], m[1], '-', d[0], d[1])
}

func appendClock(dst []byte, hour, minute, second uint64) []byte {
	h, m, s := pairOf(hour), pairOf(minute), pairOf(second)
	return append(dst, h[0], h[1], ':', m[0], m[1], ':', s[0], s[1])
}

// pairOf returns the last two digits of n.
func pairOf(n uint64) string {
	const pairs = "00010203040506070809101112131415161718192021222324252627282930313233343536373839404142434445464748" +
		"495051525354555657585960616263646566676869707172737475767778798081828384858687888990919293949596979899"
	return pairs[n%100*2:][:2]
}

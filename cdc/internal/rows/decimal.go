package rows

import (
	"strconv"

	"github.com/cachesync/cachesync/schema"
)

// A DECIMAL is stored big-endian in groups of nine digits, counted outwards from
// the point. The first bit is inverted, and if it is negative so is every bit.
const (
	groupDigits = 9
	maxDigits   = 81 // of a DECIMAL inside JSON; a column has at most 65
)

var (
	groupSize   = [groupDigits + 1]int{0, 1, 1, 2, 2, 3, 3, 4, 4, 4}
	powersOfTen = [groupDigits + 1]uint64{1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9}
)

// decimal is the layout of one DECIMAL type.
type decimal struct {
	whole, scale int // digits before and after the point
	size         int
}

func newDecimal(precision, scale int) (decimal, bool) {
	if precision < max(scale, 1) || precision > maxDigits {
		return decimal{}, false
	}
	sizeOf := func(digits int) int { return digits/groupDigits*4 + groupSize[digits%groupDigits] }
	return decimal{whole: precision - scale, scale: scale, size: sizeOf(precision-scale) + sizeOf(scale)}, true
}

func (d decimal) render(dst, value []byte) ([]byte, bool) {
	dst, ok := d.appendNumber(append(dst, '"'), value)
	return append(dst, '"'), ok
}

// appendNumber takes a value of exactly d.size bytes.
func (d decimal) appendNumber(dst, value []byte) ([]byte, bool) {
	g := groups{rest: value, first: 0x80}
	if value[0]&0x80 == 0 {
		g.invert = ^uint64(0)
		dst = append(dst, '-')
	}
	start := len(dst)
	for left := d.whole; left > 0; {
		digits := (left-1)%groupDigits + 1
		left -= digits
		if n := g.next(digits); len(dst) > start {
			dst = appendPadded(dst, n, digits)
		} else if n > 0 {
			dst = strconv.AppendUint(dst, n, 10)
		}
	}
	if len(dst) == start {
		dst = append(dst, '0')
	}
	if d.scale > 0 {
		dst = append(dst, '.')
	}
	for left := d.scale; left > 0; left -= groupDigits {
		digits := min(left, groupDigits)
		dst = appendPadded(dst, g.next(digits), digits)
	}
	negativeZero := g.invert != 0 && !g.nonZero // servers differ on whether it has a sign
	return dst, !g.overflow && !negativeZero
}

// groups reads the groups of one value in turn.
type groups struct {
	rest              []byte
	invert            uint64 // all ones for a negative value
	first             uint64 // the sign bit, until the first group is read
	nonZero, overflow bool
}

func (g *groups) next(digits int) uint64 {
	size := groupSize[digits]
	n := (schema.BigEndian(g.rest[:size]) ^ g.first<<(8*size-8) ^ g.invert) & (1<<(8*size) - 1)
	g.rest, g.first = g.rest[size:], 0
	g.nonZero = g.nonZero || n != 0
	g.overflow = g.overflow || n >= powersOfTen[digits]
	return n
}

// appendPadded appends the last digits of n, at most nine, with leading zeros.
func appendPadded(dst []byte, n uint64, digits int) []byte {
	dst = append(dst, "000000000"...)[:len(dst)+digits]
	for i := len(dst) - 1; i >= len(dst)-digits; i-- {
		dst[i] = '0' + byte(n%10)
		n /= 10
	}
	return dst
}

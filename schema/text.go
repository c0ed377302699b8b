package schema

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"
)

// AppendString appends UTF-8 text as a JSON string. Bytes that are not UTF-8,
// such as the surrogates that MySQL lets through, each become U+FFFD.
func AppendString(dst, text []byte) []byte {
	start := len(dst)
	dst = slices.Grow(dst, len(text)+2)[:start+len(text)+2]
	if quoted := dst[start:]; copyPlain(quoted[1:], text) {
		quoted[0], quoted[len(quoted)-1] = '"', '"'
		return dst
	}
	return append(appendEscaped(append(dst[:start], '"'), text), '"')
}

// copyPlain copies text if it is all ASCII that needs no escape, as most is. It
// goes by words, the last of which may overlap the one before.
func copyPlain(dst, text []byte) bool {
	if len(text) < 8 {
		for i, c := range text {
			if dst[i] = c; c < ' ' || c == '"' || c == '\\' || c >= utf8.RuneSelf {
				return false
			}
		}
		return true
	}
	last := len(text) - 8
	for i := 0; ; i += 8 {
		i = min(i, last)
		word := binary.LittleEndian.Uint64(text[i : i+8])
		if special(word) != 0 {
			return false
		}
		if binary.LittleEndian.PutUint64(dst[i:i+8], word); i == last {
			return true
		}
	}
}

// appendEscaped escapes just what MySQL does when it prints JSON, and in the
// same way, so it serves for the strings inside a JSON column too.
func appendEscaped(dst, text []byte) []byte {
	copied := 0
	for i := 0; i < len(text); {
		if len(text)-i >= 8 && special(binary.LittleEndian.Uint64(text[i:])) == 0 {
			i += 8
			continue
		}
		switch c := text[i]; {
		case c >= utf8.RuneSelf:
			if _, size := utf8.DecodeRune(text[i:]); size > 1 {
				i += size
				continue
			}
			dst = utf8.AppendRune(append(dst, text[copied:i]...), utf8.RuneError)
			copied = i + 1
		case c < ' ' || c == '"' || c == '\\':
			dst = appendEscape(append(dst, text[copied:i]...), c)
			copied = i + 1
		}
		i++
	}
	return append(dst, text[copied:]...)
}

// special is 0 if all eight bytes are ASCII that needs no escape. Otherwise its lowest set bit is in the
// first byte that is not. Each subtraction sets the top bit of a byte that is too small, or that matched.
func special(word uint64) uint64 {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	return (word | (word - ones*' ') | ((word ^ ones*'"') - ones) | ((word ^ ones*'\\') - ones)) & tops
}

func appendEscape(dst []byte, c byte) []byte {
	const hex = "0123456789abcdef"
	switch c {
	case '"', '\\':
		return append(dst, '\\', c)
	case '\b', '\t', '\n', '\f', '\r':
		return append(dst, '\\', "btn-fr"[c-'\b'])
	}
	return append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
}

// AppendBinary appends bytes as a JSON string in base64.
func AppendBinary(dst, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), data), '"')
}

// AppendFloat appends the shortest number that reads back as the same float of
// 32 or 64 bits, laid out as JavaScript would. It reports false for NaN and the
// infinities, which JSON lacks.
func AppendFloat(dst []byte, f float64, bits int) ([]byte, bool) {
	size := math.Abs(f)
	switch {
	case !(size <= math.MaxFloat64):
		return dst, false
	case size == 0: // MariaDB logs a negative zero, but selects it without its sign
		return append(dst, '0'), true
	}
	smallest := 1e-6
	if bits == 32 {
		smallest = float64(float32(smallest))
	}
	if size >= smallest && size < 1e21 {
		return strconv.AppendFloat(dst, f, 'f', -1, bits), true
	}
	dst = strconv.AppendFloat(dst, f, 'e', -1, bits)
	if n := len(dst); dst[n-3] == '-' && dst[n-2] == '0' { // e-07 to e-7
		dst = append(dst[:n-2], dst[n-1])
	}
	return dst, true
}

package schema

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"

	"github.com/go-faster/jx"
)

// appendSelected appends the JSON of a value as the driver gives it. It reports
// false if the value cannot be of the column's type.
func (c *Column) appendSelected(dst []byte, value any) ([]byte, bool) {
	switch v := value.(type) {
	case nil:
		return append(dst, "null"...), true
	case int64:
		return strconv.AppendInt(dst, v, 10), c.Type == Integer
	case uint64:
		return strconv.AppendUint(dst, v, 10), c.Type == Integer
	case float32:
		dst, ok := AppendFloat(dst, float64(v), 32)
		return dst, ok && c.Type == Float
	case float64:
		dst, ok := AppendFloat(dst, v, 64)
		return dst, ok && c.Type == Float
	case []byte:
		return c.appendSelectedBytes(dst, v)
	}
	return dst, false
}

func (c *Column) appendSelectedBytes(dst, value []byte) ([]byte, bool) {
	switch c.Type {
	case Integer:
		if c.DataType == "bit" {
			return strconv.AppendUint(dst, BigEndian(value), 10), len(value) <= 8
		}
		n, err := strconv.ParseUint(string(value), 10, 64) // too big for the driver's int64
		return strconv.AppendUint(dst, n, 10), err == nil
	case Decimal:
		for len(value) > 1 && value[0] == '0' && value[1] != '.' { // ZEROFILL
			value = value[1:]
		}
		return AppendString(dst, value), true
	case Text:
		if c.DataType == "char" { // sql_mode may have PAD_CHAR_TO_FULL_LENGTH
			value = bytes.TrimRight(value, " ")
		}
		return AppendString(dst, value), true
	case Date, Time, DateTime:
		return AppendString(dst, value), true
	case Timestamp:
		date, clock, ok := bytes.Cut(value, []byte(" "))
		dst = append(appendEscaped(append(dst, '"'), date), 'T')
		return append(appendEscaped(dst, clock), 'Z', '"'), ok
	case Binary:
		return AppendBinary(dst, value), true
	case JSON:
		compact := appendCompact(dst, value)
		return compact, jx.Valid(compact[len(dst):])
	default:
		return dst, false
	}
}

// BigEndian reads an unsigned number of up to eight bytes.
func BigEndian(data []byte) uint64 {
	var n uint64
	for _, b := range data {
		n = n<<8 | uint64(b)
	}
	return n
}

// appendCompact appends MySQL's text of a JSON value without its spaces. It is
// not json.Compact because that text is not always JSON: the base64 of a binary
// string has bare line breaks in it.
func appendCompact(dst, text []byte) []byte {
	dst = slices.Grow(dst, len(text))
	for i := 0; i < len(text); {
		c := text[i]
		if i++; c > ' ' {
			dst = append(dst, c)
		}
		for inString := c == '"'; inString && i < len(text); {
			if len(text)-i >= 8 { // take the plain bytes at the start of a word, with one store
				word := binary.LittleEndian.Uint64(text[i : i+8])
				plain := bits.TrailingZeros64(special(word)) / 8
				dst = binary.LittleEndian.AppendUint64(dst, word)[:len(dst)+plain]
				if i += plain; plain == 8 {
					continue
				}
			}
			switch rest := text[i:]; rest[0] {
			case '"':
				dst, i, inString = append(dst, '"'), i+1, false
			case '\\':
				dst, i = append(dst, rest[:min(2, len(rest))]...), i+2
			default:
				n := 1
				for n < len(rest) && rest[n] != '"' && rest[n] != '\\' {
					n++
				}
				dst, i = appendEscaped(dst, rest[:n]), i+n
			}
		}
	}
	return dst
}

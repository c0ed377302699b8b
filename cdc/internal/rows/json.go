package rows

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math"
	"slices"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/cachesync/cachesync/schema"
)

// The types in MySQL's binary JSON.
const (
	jsonSmallObject = iota
	jsonLargeObject
	jsonSmallArray
	jsonLargeArray
	jsonLiteral
	jsonInt16
	jsonUint16
	jsonInt32
	jsonUint32
	jsonInt64
	jsonUint64
	jsonDouble
	jsonString
	jsonOpaque = 15
)

const (
	maxJSONDepth = 100 // the server's own limit
	// maxJSONGrowth bounds the text of a document by its bytes. A sound one stays
	// below it; one whose offsets overlap could otherwise grow exponentially.
	maxJSONGrowth = 8
)

// renderJSON gives the text that MySQL prints for a document, without the spaces.
func renderJSON(dst, document []byte) ([]byte, bool) {
	if len(document) == 0 { // a NOT NULL column that was never given a value
		return append(dst, "null"...), true
	}
	limit := jsonLimit(len(dst) + maxJSONGrowth*len(document))
	dst = slices.Grow(dst, len(document)) // the text is about as long
	if kind := document[0]; kind > jsonLargeArray {
		return appendJSONScalar(dst, kind, document[1:])
	}
	return limit.appendContainer(dst, document[0], document[1:], 1)
}

// jsonLimit is the length of dst past which a document is refused.
type jsonLimit int

// appendContainer renders the object or array at the start of data: a count and a size,
// an entry for each key, an entry for each value, and then what the entries point to.
func (limit jsonLimit) appendContainer(dst []byte, kind byte, data []byte, depth int) (_ []byte, ok bool) {
	width, keySize, opener, closer := 2, 0, byte('['), byte(']')
	if kind == jsonLargeObject || kind == jsonLargeArray {
		width = 4
	}
	if kind == jsonSmallObject || kind == jsonLargeObject {
		keySize, opener, closer = width+2, '{', '}'
	}
	if depth > maxJSONDepth || len(data) < 2*width {
		return dst, false
	}
	size, count := uint64(len(data)), offsetAt(data, 0, width)
	if uint64(2*width)+count*uint64(keySize+1+width) > size {
		return dst, false
	}
	key, entry := 2*width, 2*width+int(count)*keySize
	dst = append(dst, opener)
	for i := range count {
		if i > 0 {
			dst = append(dst, ',')
		}
		if keySize > 0 {
			start := offsetAt(data, key, width)
			end := start + offsetAt(data, key+width, 2)
			if end > size {
				return dst, false
			}
			dst = append(schema.AppendString(dst, data[start:end]), ':')
		}
		kind, value := data[entry], data[entry+1:]
		if !isInlined(kind, width) {
			value = data[min(offsetAt(value, 0, width), size):]
		}
		if kind <= jsonLargeArray {
			dst, ok = limit.appendContainer(dst, kind, value, depth+1)
		} else {
			dst, ok = appendJSONScalar(dst, kind, value)
		}
		if !ok || len(dst) > int(limit) {
			return dst, false
		}
		key, entry = key+keySize, entry+1+width
	}
	return append(dst, closer), true
}

// offsetAt reads an offset or a count, which has 2 bytes in a small container and 4 in a large one.
func offsetAt(data []byte, at, width int) uint64 {
	if width == 2 {
		return uint64(binary.LittleEndian.Uint16(data[at : at+2]))
	}
	return uint64(binary.LittleEndian.Uint32(data[at : at+4]))
}

// isInlined reports whether an entry holds the value itself, not its offset.
func isInlined(kind byte, width int) bool {
	return jsonLiteral <= kind && kind <= jsonUint16 || width == 4 && (kind == jsonInt32 || kind == jsonUint32)
}

func appendJSONScalar(dst []byte, kind byte, data []byte) ([]byte, bool) {
	r := reader{data: data}
	ok := true
	switch kind {
	case jsonLiteral:
		switch r.fixed(1) {
		case 0:
			dst = append(dst, "null"...)
		case 1:
			dst = append(dst, "true"...)
		case 2:
			dst = append(dst, "false"...)
		default:
			ok = false
		}
	case jsonInt16, jsonInt32, jsonInt64:
		dst, ok = renderSigned(dst, r.take(2<<((kind-jsonInt16)/2)))
	case jsonUint16, jsonUint32, jsonUint64:
		dst, ok = renderUnsigned(dst, r.take(2<<((kind-jsonUint16)/2)))
	case jsonDouble:
		dst, ok = appendJSONDouble(dst, math.Float64frombits(r.fixed(8)))
	case jsonString:
		dst = schema.AppendString(dst, takeJSONBytes(&r))
	case jsonOpaque:
		dst, ok = appendJSONOpaque(dst, byte(r.fixed(1)), takeJSONBytes(&r))
	default:
		return dst, false
	}
	return dst, ok && !r.failed
}

func takeJSONBytes(r *reader) []byte {
	length, n := binary.Uvarint(r.data)
	if n <= 0 {
		r.fail()
		return nil
	}
	r.take(uint64(n))
	return r.take(length)
}

// appendJSONDouble lays out the shortest digits as MySQL does: 1.0, 0.000001,
// 1e15, 1.5e-16, but 1234567890123456.8.
func appendJSONDouble(dst []byte, f float64) ([]byte, bool) {
	size, isWhole := math.Abs(f), f == math.Trunc(f)
	switch {
	case !(size <= math.MaxFloat64):
		return dst, false
	case isWhole && size < 1e15:
		return append(strconv.AppendFloat(dst, f, 'f', -1, 64), ".0"...), true
	case !isWhole && size >= 1e-15:
		return strconv.AppendFloat(dst, f, 'f', -1, 64), true
	}
	dst = strconv.AppendFloat(dst, f, 'e', -1, 64)
	if e := bytes.LastIndexByte(dst, 'e'); dst[e+1] == '+' {
		dst = append(dst[:e+1], dst[e+2:]...)
	}
	return dst, true
}

// appendJSONOpaque renders a value of a SQL type that JSON lacks.
func appendJSONOpaque(dst []byte, code byte, value []byte) ([]byte, bool) {
	const micros = fraction(maxFraction)
	switch code {
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		r := reader{data: value}
		d, ok := newDecimal(int(r.fixed(1)), int(r.fixed(1)))
		if !ok || len(r.data) != d.size {
			return dst, false
		}
		return d.appendNumber(dst, r.data)
	case mysql.MYSQL_TYPE_DATE:
		dst = appendPackedDate(append(dst, '"'), littleEndian(value)>>24)
	case mysql.MYSQL_TYPE_TIME:
		dst = micros.appendTime(append(dst, '"'), int64(littleEndian(value)))
	case mysql.MYSQL_TYPE_DATETIME, mysql.MYSQL_TYPE_TIMESTAMP:
		n := littleEndian(value)
		dst = micros.appendTo(appendPackedDateTime(append(dst, '"'), n>>24), n&(1<<24-1))
	default:
		return appendJSONBase64(dst, code, value), true
	}
	return append(dst, '"'), len(value) == 8
}

func appendJSONBase64(dst []byte, code byte, value []byte) []byte {
	const line = 57 // bytes: MySQL breaks base64 after 76 characters
	dst = append(strconv.AppendUint(append(dst, `"base64:type`...), uint64(code), 10), ':')
	for ; len(value) > line; value = value[line:] {
		dst = append(base64.StdEncoding.AppendEncode(dst, value[:line]), `\n`...)
	}
	return append(base64.StdEncoding.AppendEncode(dst, value), '"')
}

package rows

import (
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/cachesync/cachesync/schema"
)

// The binlog types of COMPRESSED columns.
const (
	typeCompressedBlob    = 140
	typeCompressedVarchar = 141
)

// liveColumn returns the server's description of a column, if there is one.
func liveColumn(live *schema.Table, name string) *schema.Column {
	if live != nil {
		if i := live.Index(name); i >= 0 {
			return &live.Columns[i]
		}
	}
	return nil
}

// isHidden reports whether MariaDB added the column for itself: the hash behind
// a long unique key, or the period of an implicitly versioned table. Being missing
// from live is not enough, as the column may have been dropped since the event.
func isHidden(m *mapped, live *schema.Table) bool {
	if liveColumn(live, m.name) != nil {
		return false
	}
	if m.code == mysql.MYSQL_TYPE_LONGLONG {
		return strings.HasPrefix(m.name, "DB_ROW_HASH_")
	}
	return live != nil && live.RowEnd != "" && (m.name == "row_start" || m.name == "row_end")
}

// isOpenEnded reports whether the end of a row's period is the greatest value of
// its type, which marks the row as current.
func isOpenEnded(end []byte) bool {
	switch string(end) {
	case "\x7f\xff\xff\xff\x0f\x42\x3f", // TIMESTAMP(6), to 2038
		"\xff\xff\xff\xff\x0f\x42\x3f",     // to 2106
		"\xff\xff\xff\xff\xff\xff\xff\xff": // a transaction id
		return true
	}
	return false
}

// oldTemporal skips a time in the format from before MariaDB 10.1. Its size
// depends on its precision, which the table map does not give.
func oldTemporal(code byte, live *schema.Column) (column, bool) {
	t, sizes := schema.Timestamp, [maxFraction + 1]int{4, 5, 5, 6, 6, 7, 7}
	switch code {
	case mysql.MYSQL_TYPE_TIME:
		t, sizes = schema.Time, [...]int{3, 4, 4, 5, 5, 5, 6}
	case mysql.MYSQL_TYPE_DATETIME:
		t, sizes = schema.DateTime, [...]int{8, 6, 6, 7, 7, 7, 8}
	}
	if live == nil || live.Type != t || live.Scale > maxFraction {
		return column{}, false
	}
	return fixed(t, sizes[live.Scale], renderNothing), true
}

// pluginType returns the renderer of a type that the binlog calls BINARY(size)
// and a SELECT gives as text. It returns nil for a real BINARY.
func pluginType(live *schema.Column, size int) renderer {
	switch {
	case live == nil:
		return nil
	case live.DataType == "uuid" && size == 16:
		return renderUUID
	case live.DataType == "inet6" && size == 16:
		return renderINET6
	case live.DataType == "inet4" && size == 4:
		return renderINET4
	case live.Type == schema.Text:
		return renderNothing
	}
	return nil
}

func renderUUID(dst, value []byte) ([]byte, bool) {
	separator := byte('"')
	for _, size := range [...]int{4, 2, 2, 2, 6} {
		dst = hex.AppendEncode(append(dst, separator), value[:size])
		value, separator = value[size:], '-'
	}
	return append(dst, '"'), true
}

func renderINET4(dst, value []byte) ([]byte, bool) {
	return append(appendINET4(append(dst, '"'), value), '"'), true
}

func appendINET4(dst, value []byte) []byte { return netip.AddrFrom4([4]byte(value)).AppendTo(dst) }

// renderINET6 differs from netip as MariaDB does: it elides even a single zero,
// and ends an IPv4-compatible address with a dotted quad.
func renderINET6(dst, value []byte) ([]byte, bool) {
	var words [8]uint16
	for i := range words {
		words[i] = binary.BigEndian.Uint16(value[2*i:])
	}
	gap, gapEnd := longestZeros(words[:])
	dst = append(dst, '"')
	for i, word := range words {
		switch {
		case i == gap:
			dst = append(dst, "::"...)
		case i > gap && i < gapEnd:
		default:
			if i > 0 && i != gapEnd {
				dst = append(dst, ':')
			}
			if i == 6 && gap == 0 && (gapEnd == 6 || gapEnd == 5 && words[5] == 0xffff) {
				return append(appendINET4(dst, value[12:]), '"'), true
			}
			dst = strconv.AppendUint(dst, uint64(word), 16)
		}
	}
	return append(dst, '"'), true
}

// longestZeros returns the first of the longest runs of zeros, or -1, -1.
func longestZeros(words []uint16) (start, end int) {
	start, end = -1, -1
	for i := range words {
		run := slices.IndexFunc(words[i:], func(word uint16) bool { return word != 0 })
		if run < 0 {
			run = len(words) - i
		}
		if run > end-start {
			start, end = i, i+run
		}
	}
	return start, end
}

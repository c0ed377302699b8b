package rows

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/cachesync/cachesync/schema"
)

// A renderer appends the JSON of one value, given its bytes without their length.
// It reports false if it cannot be sure of giving what a SELECT would.
type renderer func(dst, value []byte) ([]byte, bool)

// column is how to find one column's value in a row, and how to render it.
type column struct {
	prefix uint64 // bytes of length before each value; if none, then
	size   uint64 // bytes in each value
	render renderer
	field  schema.Field

	generated bool // known on MariaDB only
}

// newColumn prepares a column. live is nil unless MariaDB has described it.
func newColumn(m *mapped, live *schema.Column) (column, error) {
	c, ok := layOut(m, live)
	if !ok {
		return c, fmt.Errorf("column %s has a binlog type (%d) whose values cannot be told apart", schema.Quote(m.name), m.code)
	}
	c.field.Name, c.field.Primary = m.name, m.primary
	c.generated = live != nil && live.Generated
	return c, nil
}

func fixed(t schema.Type, size int, render renderer) column {
	return column{size: uint64(size), render: render, field: schema.Field{Type: t}}
}

func prefixed(t schema.Type, prefix int, render renderer) column {
	return column{prefix: uint64(prefix), render: render, field: schema.Field{Type: t}}
}

func layOut(m *mapped, live *schema.Column) (column, bool) {
	isPrefix := 1 <= m.length && m.length <= 4
	isWord := 1 <= m.length && m.length <= 8
	switch m.code {
	case mysql.MYSQL_TYPE_TINY:
		return integer(m, 1), true
	case mysql.MYSQL_TYPE_SHORT:
		return integer(m, 2), true
	case mysql.MYSQL_TYPE_INT24:
		return integer(m, 3), true
	case mysql.MYSQL_TYPE_LONG:
		return integer(m, 4), true
	case mysql.MYSQL_TYPE_LONGLONG:
		return integer(m, 8), true
	case mysql.MYSQL_TYPE_YEAR:
		return year(live), true
	case mysql.MYSQL_TYPE_BIT:
		return fixed(schema.Integer, m.length, renderBit), isWord
	case mysql.MYSQL_TYPE_FLOAT:
		return fixed(schema.Float, 4, renderFloat), true
	case mysql.MYSQL_TYPE_DOUBLE:
		return fixed(schema.Float, 8, renderDouble), true
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		d, ok := newDecimal(m.length, m.scale)
		return fixed(schema.Decimal, d.size, d.render), ok
	case mysql.MYSQL_TYPE_DATE:
		return fixed(schema.Date, 3, renderDate), true
	case mysql.MYSQL_TYPE_TIME2:
		return fixed(schema.Time, 3+fraction(m.scale).size(), fraction(m.scale).renderTime), m.scale <= maxFraction
	case mysql.MYSQL_TYPE_DATETIME2:
		return fixed(schema.DateTime, 5+fraction(m.scale).size(), fraction(m.scale).renderDateTime), m.scale <= maxFraction
	case mysql.MYSQL_TYPE_TIMESTAMP2:
		return fixed(schema.Timestamp, 4+fraction(m.scale).size(), fraction(m.scale).renderTimestamp), m.scale <= maxFraction
	case mysql.MYSQL_TYPE_TIME, mysql.MYSQL_TYPE_DATETIME, mysql.MYSQL_TYPE_TIMESTAMP:
		return oldTemporal(m.code, live)
	case mysql.MYSQL_TYPE_ENUM:
		return fixed(schema.Text, m.length, newLabels(m).renderEnum), isWord
	case mysql.MYSQL_TYPE_SET:
		return fixed(schema.Text, m.length, newLabels(m).renderSet), isWord
	case mysql.MYSQL_TYPE_STRING:
		return paddedString(m, live), true
	case mysql.MYSQL_TYPE_VARCHAR, typeCompressedVarchar:
		return varyingString(m, prefixFor(m.length)), true
	case mysql.MYSQL_TYPE_BLOB, typeCompressedBlob:
		return varyingString(m, m.length), isPrefix
	case mysql.MYSQL_TYPE_GEOMETRY, mysql.MYSQL_TYPE_VECTOR:
		return prefixed(schema.Binary, m.length, renderBinary), isPrefix
	case mysql.MYSQL_TYPE_JSON:
		return prefixed(schema.JSON, m.length, renderJSON), isPrefix
	}
	return column{}, false
}

func renderNothing(dst, _ []byte) ([]byte, bool) { return dst, false }

func integer(m *mapped, size int) column {
	if m.unsigned {
		return fixed(schema.Integer, size, renderUnsigned)
	}
	return fixed(schema.Integer, size, renderSigned)
}

func renderSigned(dst, value []byte) ([]byte, bool) {
	return strconv.AppendInt(dst, signed(value), 10), true
}

func renderUnsigned(dst, value []byte) ([]byte, bool) {
	return strconv.AppendUint(dst, littleEndian(value), 10), true
}

func renderBit(dst, value []byte) ([]byte, bool) {
	return strconv.AppendUint(dst, schema.BigEndian(value), 10), true
}

func year(live *schema.Column) column {
	if live != nil && live.DataType == "year" && live.Precision == 2 {
		return fixed(schema.Integer, 1, renderShortYear)
	}
	return fixed(schema.Integer, 1, renderYear)
}

func renderShortYear(dst, value []byte) ([]byte, bool) {
	return strconv.AppendUint(dst, uint64(value[0]%100), 10), true
}

func renderYear(dst, value []byte) ([]byte, bool) {
	if value[0] == 0 {
		return append(dst, '0'), true
	}
	return strconv.AppendUint(dst, 1900+uint64(value[0]), 10), true
}

func renderFloat(dst, value []byte) ([]byte, bool) {
	return schema.AppendFloat(dst, float64(math.Float32frombits(binary.LittleEndian.Uint32(value))), 32)
}

func renderDouble(dst, value []byte) ([]byte, bool) {
	return schema.AppendFloat(dst, math.Float64frombits(binary.LittleEndian.Uint64(value)), 64)
}

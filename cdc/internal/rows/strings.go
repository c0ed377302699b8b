package rows

import (
	"math/bits"

	"github.com/cachesync/cachesync/schema"
)

// prefixFor returns the bytes of length before a CHAR or VARCHAR that holds at most the given bytes.
func prefixFor(length int) int {
	if length > 255 {
		return 2
	}
	return 1
}

func varyingString(m *mapped, prefix int) column {
	c := prefixed(schema.Binary, prefix, renderBinary)
	if m.collation != binaryCollation {
		c = prefixed(schema.Text, prefix, textRenderer(m.collation))
	}
	if m.code == typeCompressedVarchar || m.code == typeCompressedBlob {
		c.render = renderNothing
	}
	return c
}

// paddedString is a CHAR or BINARY. The binlog drops the padding of both; a
// SELECT drops CHAR's spaces and keeps BINARY's zeros.
func paddedString(m *mapped, live *schema.Column) column {
	c := varyingString(m, prefixFor(m.length))
	if c.field.Type == schema.Text {
		return c
	}
	renderWhole := renderBinary
	if render := pluginType(live, m.length); render != nil {
		c.field.Type, renderWhole = schema.Text, render
	}
	whole := make([]byte, m.length)
	c.render = func(dst, value []byte) ([]byte, bool) {
		if len(value) > len(whole) {
			return dst, false
		}
		clear(whole[copy(whole, value):])
		return renderWhole(dst, whole)
	}
	return c
}

func renderBinary(dst, value []byte) ([]byte, bool) { return schema.AppendBinary(dst, value), true }

func renderUTF8(dst, value []byte) ([]byte, bool) { return schema.AppendString(dst, value), true }

func textRenderer(collation uint64) renderer {
	set := charsetOf(collation)
	if set == nil {
		return renderUTF8
	}
	var text []byte
	return func(dst, value []byte) (_ []byte, ok bool) {
		if cap(text) > maxScratch {
			text = nil
		}
		if text, ok = set.appendUTF8(text[:0], value); !ok {
			return dst, false
		}
		return renderUTF8(dst, text)
	}
}

// labels holds those of an ENUM or SET, escaped but not quoted. One that could
// not be converted is nil.
type labels [][]byte

func newLabels(m *mapped) labels {
	render := textRenderer(m.collation)
	escaped := make(labels, len(m.labels))
	for i, label := range m.labels {
		if quoted, ok := render(nil, label); ok {
			escaped[i] = quoted[1 : len(quoted)-1]
		}
	}
	return escaped
}

func (l labels) renderEnum(dst, value []byte) ([]byte, bool) {
	n := littleEndian(value)
	if n == 0 { // what a lax sql_mode stores for a label that is not in the list
		return append(dst, '"', '"'), true
	}
	if n > uint64(len(l)) {
		return dst, false
	}
	return append(append(append(dst, '"'), l[n-1]...), '"'), l[n-1] != nil
}

func (l labels) renderSet(dst, value []byte) ([]byte, bool) {
	dst = append(dst, '"')
	start := len(dst)
	for members := littleEndian(value); members != 0; members &= members - 1 {
		i := bits.TrailingZeros64(members)
		if i >= len(l) || l[i] == nil {
			return dst, false
		}
		if len(dst) > start { // like the server, no comma after a first label that is empty
			dst = append(dst, ',')
		}
		dst = append(dst, l[i]...)
	}
	return append(dst, '"'), true
}

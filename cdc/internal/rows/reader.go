package rows

import "encoding/binary"

// reader consumes an event. Reading past the end gives zeros and sets failed,
// so a parser checks once, when it is done.
type reader struct {
	data   []byte
	failed bool
}

func (r *reader) fail() { r.data, r.failed = nil, true }

func (r *reader) more() bool { return len(r.data) > 0 }

func (r *reader) take(n uint64) []byte {
	if n > uint64(len(r.data)) {
		r.fail()
		return nil
	}
	taken := r.data[:n]
	r.data = r.data[n:]
	return taken
}

// fixed reads a little-endian number of n bytes.
func (r *reader) fixed(n uint64) uint64 { return littleEndian(r.take(n)) }

// packed reads the protocol's length-encoded number.
func (r *reader) packed() uint64 {
	switch first := r.fixed(1); first {
	case 0xfc:
		return r.fixed(2)
	case 0xfd:
		return r.fixed(3)
	case 0xfe:
		return r.fixed(8)
	default:
		return first
	}
}

// counted reads a packed length and that many bytes.
func (r *reader) counted() []byte { return r.take(r.packed()) }

func (r *reader) bitmap(bits int) bitmap { return r.take(uint64(bits+7) / 8) }

func littleEndian(data []byte) uint64 {
	if len(data) == 8 {
		return binary.LittleEndian.Uint64(data)
	}
	var n uint64
	for i := len(data) - 1; i >= 0; i-- {
		n = n<<8 | uint64(data[i])
	}
	return n
}

// signed reads a little-endian two's complement number of one to eight bytes.
func signed(data []byte) int64 {
	unused := 64 - 8*len(data)
	return int64(littleEndian(data)<<unused) >> unused
}

// bitmap holds bits from the lowest of each byte up. Those past its end are clear.
type bitmap []byte

func (b bitmap) has(i int) bool { return i>>3 < len(b) && b[i>>3]&(1<<(i&7)) != 0 }

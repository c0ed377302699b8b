package schema

import "bytes"

const (
	arenaBlock = 64 << 10
	arenaSlack = 2 << 10 // a row is not begun in less room than this
)

// Arena lets many rows share a few allocations. Its memory is never reused, so
// rows stay valid for as long as anyone holds them. The zero Arena is ready; it
// serves one goroutine, and one unfinished row at a time.
type Arena struct {
	bytes []byte // empty; its capacity is the room left in the block
	ends  []uint32
}

// Room returns an empty slice to append to. Pass the result to Keep.
func (a *Arena) Room() []byte {
	if cap(a.bytes) < arenaSlack {
		a.bytes = make([]byte, 0, arenaBlock)
	}
	return a.bytes
}

// Keep makes permanent what was appended to Room's slice, and returns it.
func (a *Arena) Keep(written []byte) []byte {
	a.bytes = written[len(written):]
	return written[:len(written):len(written)]
}

func (a *Arena) takeEnds(n int) []uint32 {
	if len(a.ends) < n {
		a.ends = make([]uint32, max(n, arenaBlock/16))
	}
	ends := a.ends[:n:n]
	a.ends = a.ends[n:]
	return ends
}

// RowWriter renders one row. For each field in turn, call Next and append the
// value's JSON to Bytes; then call Finish.
type RowWriter struct {
	Bytes []byte
	arena *Arena
	shape *Shape
	ends  []uint32
	next  int
}

// Begin starts a row of the given shape.
func (a *Arena) Begin(shape *Shape) RowWriter {
	return RowWriter{Bytes: a.Room(), arena: a, shape: shape, ends: a.takeEnds(len(shape.Fields))}
}

// Next writes the next field's name.
func (w *RowWriter) Next() {
	n, lead := len(w.Bytes), &w.shape.leads[w.next]
	if w.next > 0 {
		w.ends[w.next-1] = uint32(n)
	}
	if room := w.Bytes[n:cap(w.Bytes)]; len(lead.text) <= len(lead.short) && len(room) >= len(lead.short) {
		*(*[len(lead.short)]byte)(room) = lead.short
		w.Bytes = w.Bytes[:n+len(lead.text)]
	} else {
		w.Bytes = append(w.Bytes, lead.text...)
	}
	w.next++
}

// EndDocument must follow the value of a JSON column that is not NULL.
func (w *RowWriter) EndDocument() {
	if bytes.HasSuffix(w.Bytes, []byte(":null")) { // any other value ends in a digit, a bracket, a quote or an e
		w.shape = w.shape.withJSONNull(w.next - 1)
	}
}

// Finish closes the row.
func (w *RowWriter) Finish() Row {
	if w.next > 0 {
		w.ends[w.next-1] = uint32(len(w.Bytes))
	} else {
		w.Bytes = append(w.Bytes, '{')
	}
	return Row{Shape: w.shape, JSON: w.arena.Keep(append(w.Bytes, '}')), ends: w.ends}
}

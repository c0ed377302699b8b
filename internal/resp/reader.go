// Package resp is a server's side of the Redis protocol: it reads requests within limits, and writes replies.
package resp

import (
	"errors"
	"io"
	"sync"
	"unsafe"
)

const (
	// A prime, so that a pipeline of equal requests does not end at the buffer's edge and pass for idle.
	idleSize  = 2039
	burstSize = 16 << 10
	idleArgs  = 16

	// ArgSize is the memory that an argument takes beside its bytes.
	ArgSize = int(unsafe.Sizeof([]byte{}))
)

// bursts are lent to connections while they are busy.
var bursts = sync.Pool{New: func() any { return new([burstSize]byte) }}

// ErrNoRoom says that Memory refused what a request needs.
var ErrNoRoom = errors.New("no room for the request")

// Memory grants what a Reader needs beyond its fixed buffers.
type Memory interface {
	Take(bytes int) bool
	Give(bytes int)
}

// Limits bound one request.
type Limits struct{ Bytes, Args int }

// Reader reads requests. Its memory follows the bytes that have arrived, never a length that a request claims.
// After any error but the source's, the stream cannot be read further.
type Reader struct {
	Limits Limits // may change between requests

	source io.Reader
	memory Memory
	idle   [idleSize]byte
	buffer []byte // what has arrived: in idle, in a burst, or in memory that was taken
	start  int    // where the next request begins
	scan   scan   // of that request
	args   [][]byte
	few    [idleArgs][]byte
}

// NewReader returns a reader, which must be closed.
func NewReader(source io.Reader, memory Memory, limits Limits) *Reader {
	r := &Reader{Limits: limits, source: source, memory: memory}
	r.buffer, r.args = r.idle[:0], r.few[:0]
	return r
}

// Next returns the arguments of the next request that has arrived whole, or none if it is time to Fill.
// The slice lasts until the next call, and the bytes until Fill.
func (r *Reader) Next() ([][]byte, error) {
	for r.Partial() {
		input := r.buffer[r.start:]
		if whole, err := r.scan.resume(input, r.Limits); !whole {
			return nil, err
		}
		request, count := input[:r.scan.end], r.scan.count
		r.start += len(request)
		r.scan = scan{}
		if count > cap(r.args) {
			r.dropArgs()
			if !r.memory.Take(count * ArgSize) {
				return nil, ErrNoRoom
			}
			r.args = make([][]byte, 0, count)
		}
		if count > 0 {
			return split(r.args, request), nil
		}
	}
	return nil, nil
}

// Partial reports whether any of a further request has arrived.
func (r *Reader) Partial() bool { return r.start < len(r.buffer) }

// Fill waits for more input. It is for when Next has returned nothing.
func (r *Reader) Fill() error {
	r.dropArgs()
	if err := r.makeRoom(); err != nil {
		return err
	}
	// No more than a burst is read past this request, which bounds what a caller gathers between two Fills.
	have := len(r.buffer)
	n, err := r.source.Read(r.buffer[have:min(cap(r.buffer), max(have, r.scan.awaited)+burstSize)])
	if r.buffer = r.buffer[:have+n]; n > 0 {
		return nil
	}
	return err
}

// makeRoom moves the partial request to the start of a buffer that suits it.
func (r *Reader) makeRoom() error {
	partial, size := r.buffer[r.start:], cap(r.buffer)
	switch {
	case len(partial) == 0:
		r.moveTo(r.idle[:0])
	case size == idleSize && len(r.buffer) == size, size > burstSize && len(partial) < burstSize:
		r.moveTo(bursts.Get().(*[burstSize]byte)[:0])
	case len(partial) == size:
		size = min(2*size, r.Limits.Bytes+burstSize)
		if !r.memory.Take(size) {
			return ErrNoRoom
		}
		r.moveTo(make([]byte, 0, size))
	case r.start > 0:
		r.buffer, r.start = append(r.buffer[:0], partial...), 0
	}
	return nil
}

func (r *Reader) moveTo(buffer []byte) {
	old := r.buffer
	buffer = append(buffer, old[r.start:]...)
	r.buffer, r.start = buffer, 0
	switch size := cap(old); size {
	case idleSize:
		return
	case burstSize:
		bursts.Put((*[burstSize]byte)(old[:size]))
	default:
		r.memory.Give(size)
	}
	clear(r.few[:]) // they would keep the old buffer alive
}

func (r *Reader) dropArgs() {
	if cap(r.args) > idleArgs {
		r.memory.Give(cap(r.args) * ArgSize)
		r.args = r.few[:0]
	}
}

// Close gives back the reader's memory.
func (r *Reader) Close() {
	r.start = len(r.buffer)
	r.moveTo(r.idle[:0])
	r.dropArgs()
}

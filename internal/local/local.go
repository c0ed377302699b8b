// Package local is a process's own tier of a cache: entries bounded in bytes, which
// whoever hears of changes drops. It does no I/O.
package local

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/zeebo/xxh3"

	"github.com/cachesync/cachesync/schema"
)

// Entry is what Redis held for a key. Its value never changes once it is put.
//
// What the library's hits read comes first, and fills one cache line of an Entry's two.
type Entry struct {
	hits    atomic.Uint32       // for tinyLFU
	tag     uint16              // for tinyLFU: a part of its key's hash
	Fetched bool                // it came from an application's loader, and is no row
	Until   time.Duration       // when it lapses, on the owner's clock
	Decoded atomic.Pointer[any] // lets the library decode the value once

	key      string
	shortKey [24]byte // holds key if it fits

	Value schema.Value
	_     [16]byte
}

const (
	entryOverhead = 256 // the Entry, and a policy's node and table slot
	itemOverhead  = 32
)

// Size is what an entry counts against its tier. The value counts twice, to leave room for Decoded.
func Size(key string, value schema.Value) int64 {
	return int64(entryOverhead + len(key) + 2*value.Size() + itemOverhead*len(value.Items))
}

func (e *Entry) size() int64 { return Size(e.key, e.Value) }

// store keeps entries by the hash of their key, and evicts to stay within its size. It is safe for concurrent use.
type store interface {
	get(hash uint64) *Entry
	put(hash uint64, e *Entry)
	remove(hash uint64)
	bytes() int64
}

// Tier holds nothing until it is opened. It is safe for concurrent use.
type Tier struct {
	policy string
	size   int64
	open   atomic.Pointer[contents]
}

// contents lasts for one unbroken spell of hearing every change.
type contents struct {
	store
	stripes [1024]stripe
}

// stripe counts the drops of the keys that hash to it.
type stripe struct {
	mu    sync.Mutex // makes checking drops and putting one step
	drops atomic.Uint64
}

func (c *contents) stripe(hash uint64) *stripe { return &c.stripes[hash%uint64(len(c.stripes))] }

// New returns a closed tier. policy is "tinylfu", "lru", "lfu" or "arc".
func New(policy string, size int64) *Tier { return &Tier{policy: policy, size: size} }

// Open starts the tier afresh. From now until Close, every change must reach Drop.
func (t *Tier) Open() { t.open.Store(&contents{store: newStore(t.policy, t.size)}) }

// Close empties the tier, and voids every reservation.
func (t *Tier) Close() { t.open.Store(nil) }

// Get returns a key's entry, or nil. It keeps no reference to key.
func (t *Tier) Get(key string) *Entry {
	if c := t.open.Load(); c != nil {
		if e := c.get(xxh3.HashString(key)); e != nil && e.key == key {
			return e
		}
	}
	return nil
}

// Drop removes a key's entry, and voids its reservations.
func (t *Tier) Drop(key string) {
	if c := t.open.Load(); c != nil {
		hash := xxh3.HashString(key)
		s := c.stripe(hash)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.drops.Add(1)
		c.remove(hash)
	}
}

// Bytes is the size of the entries.
func (t *Tier) Bytes() int64 {
	if c := t.open.Load(); c != nil {
		return c.bytes()
	}
	return 0
}

// Reservation is the right to put what is read after it was made. It closes this race:
//
//  1. Redis sends a reader the old value.
//  2. The key changes, and word of that arrives first, with nothing yet to drop.
//  3. The reader puts the old value. Nothing would ever remove it.
type Reservation struct {
	contents    *contents
	hash, drops uint64
	room        int64
}

// Reserve reports false if the tier is closed.
func (t *Tier) Reserve(key string) (Reservation, bool) {
	c := t.open.Load()
	if c == nil {
		return Reservation{}, false
	}
	hash := xxh3.HashString(key)
	return Reservation{c, hash, c.stripe(hash).drops.Load(), min(t.size, math.MaxUint32)}, true
}

// Put adds the reserved key's entry, unless the key may have been dropped since.
func (r Reservation) Put(key string, e *Entry) {
	e.key = unsafe.String(unsafe.SliceData(append(e.shortKey[:0], key...)), len(key))
	s := r.contents.stripe(r.hash)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.drops.Load() != r.drops:
	case e.size() > r.room:
		r.contents.remove(r.hash)
	default:
		r.contents.put(r.hash, e)
	}
}

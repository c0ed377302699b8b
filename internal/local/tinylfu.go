package local

import (
	"math/bits"
	"math/rand/v2"
	"sync/atomic"

	"github.com/maypok86/otter/v2"
)

// tinyLFU is W-TinyLFU. Its hits wait for no lock.
type tinyLFU struct {
	cache *otter.Cache[uint64, *Entry]
	// shortcuts lead from a hash to the entry that was last put under one like it, with one
	// fetch from memory where otter takes three. Each is cleared as its entry leaves otter.
	shortcuts []atomic.Pointer[Entry]
}

const (
	bytesPerShortcut = 1024
	mostShortcutBits = 18
	// Telling the policy of a hit costs more than the hit. It counts only to 15, so once an
	// entry has had this many, it is told of one in this many.
	wellKnown = 16
)

func newTinyLFU(size int64) *tinyLFU {
	t := &tinyLFU{shortcuts: make([]atomic.Pointer[Entry], 1<<min(bits.Len64(uint64(size/bytesPerShortcut)), mostShortcutBits))}
	t.cache = otter.Must(&otter.Options[uint64, *Entry]{
		MaximumWeight:    uint64(size),
		Weigher:          func(_ uint64, e *Entry) uint32 { return uint32(e.size()) },
		Executor:         func(upkeep func()) { upkeep() }, // so that it owns no goroutine
		OnAtomicDeletion: func(gone otter.DeletionEvent[uint64, *Entry]) { t.shortcut(gone.Key).CompareAndSwap(gone.Value, nil) },
	})
	return t
}

func (t *tinyLFU) shortcut(hash uint64) *atomic.Pointer[Entry] {
	return &t.shortcuts[hash&uint64(len(t.shortcuts)-1)]
}

func tagOf(hash uint64) uint16 { return uint16(hash >> 48) }

func (t *tinyLFU) get(hash uint64) *Entry {
	e := t.shortcut(hash).Load()
	if e == nil || e.tag != tagOf(hash) {
		found, ok := t.cache.GetEntryQuietly(hash)
		if !ok {
			return nil
		}
		e = found.Value
	}
	if known := e.hits.Load() >= wellKnown; !known || rand.Uint32()%wellKnown == 0 {
		if t.cache.GetIfPresent(hash); !known {
			e.hits.Add(1)
		}
	}
	return e
}

// put sets the shortcut first, as otter may evict the entry at once.
func (t *tinyLFU) put(hash uint64, e *Entry) {
	e.tag = tagOf(hash)
	t.shortcut(hash).Store(e)
	t.cache.Set(hash, e)
}

// remove clears the shortcut itself, as the entry may be halfway through an eviction.
func (t *tinyLFU) remove(hash uint64) {
	if e := t.shortcut(hash).Load(); e != nil && e.tag == tagOf(hash) {
		t.shortcut(hash).CompareAndSwap(e, nil)
	}
	t.cache.Invalidate(hash)
}

func (t *tinyLFU) bytes() int64 { return int64(t.cache.WeightedSize()) }

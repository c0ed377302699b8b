package local

import (
	"math/rand/v2"
	"sync"

	"github.com/maypok86/otter/v2"
)

func newStore(policy string, size int64) store {
	switch policy {
	case "lru":
		return &locked{policy: &lru{size: size, nodes: map[uint64]*node{}}}
	case "lfu":
		return &locked{policy: &lfu{size: size, nodes: map[uint64]*node{}}}
	case "arc":
		return &locked{policy: &arc{size: size, nodes: map[uint64]*node{}}}
	}
	return tinyLFU{otter.Must(&otter.Options[uint64, *Entry]{
		MaximumWeight: uint64(size),
		Weigher:       func(_ uint64, e *Entry) uint32 { return uint32(e.size()) },
		Executor:      func(upkeep func()) { upkeep() }, // so that it owns no goroutine
	})}
}

// tinyLFU is W-TinyLFU. Its hits wait for no lock.
type tinyLFU struct{ cache *otter.Cache[uint64, *Entry] }

// Telling the policy of a hit costs more than the hit. It counts only to 15, so once an
// entry has had this many, it is told of one in this many.
const wellKnown = 16

func (t tinyLFU) get(hash uint64) *Entry {
	found, ok := t.cache.GetEntryQuietly(hash)
	if !ok {
		return nil
	}
	e := found.Value
	if known := e.hits.Load() >= wellKnown; !known || rand.Uint32()%wellKnown == 0 {
		if t.cache.GetIfPresent(hash); !known {
			e.hits.Add(1)
		}
	}
	return e
}

func (t tinyLFU) put(hash uint64, e *Entry) { t.cache.Set(hash, e) }
func (t tinyLFU) remove(hash uint64)        { t.cache.Invalidate(hash) }
func (t tinyLFU) bytes() int64              { return int64(t.cache.WeightedSize()) }

// locked shares a policy that serves one goroutine.
type locked struct {
	mu     sync.Mutex
	policy store
}

func (l *locked) get(hash uint64) *Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.policy.get(hash)
}

func (l *locked) put(hash uint64, e *Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.policy.put(hash, e)
}

func (l *locked) remove(hash uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.policy.remove(hash)
}

func (l *locked) bytes() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.policy.bytes()
}

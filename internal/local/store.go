package local

import "sync"

func newStore(policy string, size int64) store {
	switch policy {
	case "lru":
		return &locked{policy: &lru{size: size, nodes: map[uint64]*node{}}}
	case "lfu":
		return &locked{policy: &lfu{size: size, nodes: map[uint64]*node{}}}
	case "arc":
		return &locked{policy: &arc{size: size, nodes: map[uint64]*node{}}}
	}
	return newTinyLFU(size)
}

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
